#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/error.hpp>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace adverb {

/// The kernel interface that a reactor uses to wait for I/O.
enum class backend_kind : std::uint8_t { io_uring, epoll };

[[nodiscard]] constexpr std::string_view to_string(backend_kind kind) noexcept {
  return kind == backend_kind::io_uring ? "io_uring" : "epoll";
}

struct backend_info {
  backend_kind kind;
  /// The io_uring features that the kernel supports and the reactor uses, such as "defer_taskrun".
  std::vector<std::string_view> features;
  /// The reason why io_uring was skipped, if the reactor tried it and fell back to epoll.
  std::optional<error> passed_over;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::backend_kind> : adverb::detail::text_formatter {};
