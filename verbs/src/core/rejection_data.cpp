#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/rejection_data.hpp>
#include <adverb/verbs/private_data.hpp>

#include <algorithm>
#include <string_view>

namespace adverb::detail {

shortage_notice notice_of(resource lacking) noexcept {
  constexpr std::string_view mark = "adv:shortage";
  shortage_notice notice{};
  std::ranges::copy(std::as_bytes(std::span{mark}), notice.begin());
  notice.back() = static_cast<std::byte>(lacking);
  return notice;
}

std::span<const std::byte> ban_notice() noexcept {
  return std::as_bytes(std::span{std::string_view{"adv:not-allowed"}});
}

error explain_rejection_data(std::span<const std::byte> private_data) {
  if (starts_with(private_data, ban_notice())) {
    return error{errc::refused}.with_cause(
        "the listener's settings do not allow this transport or device");
  }
  constexpr std::size_t size = shortage_notice{}.size();
  if (private_data.size() >= size) {
    const auto lacking = static_cast<resource>(private_data[size - 1]);
    if (std::ranges::equal(private_data.first(size), notice_of(lacking))) {
      return shortage::at_listener(lacking);
    }
  }
  const error rejected =
      error{errc::rejected}.with_attachment(rejection{{private_data.begin(), private_data.end()}});
  // Without its private data, a challenge would look like a plain no.
  return rejected.attachment<rejection>() != nullptr ? rejected : out_of_memory();
}

}  // namespace adverb::detail
