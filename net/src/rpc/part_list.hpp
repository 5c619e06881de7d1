#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace adverb::detail {

using message_parts = std::span<const std::span<const std::byte>>;

inline std::size_t size_of(message_parts parts) noexcept {
  std::size_t size = 0;
  for (const std::span<const std::byte> part : parts) size += part.size();
  return size;
}

/// A protocol's headers, followed by the caller's parts. A short list allocates nothing.
class part_list {
 public:
  part_list(message_parts headers, message_parts rest) : count_(headers.size() + rest.size()) {
    if (count_ > few_.size()) many_.resize(count_);
    std::span<const std::byte>* const first = many_.empty() ? few_.data() : many_.data();
    std::ranges::copy(rest, std::ranges::copy(headers, first).out);
  }

  [[nodiscard]] message_parts parts() const noexcept {
    return {many_.empty() ? few_.data() : many_.data(), count_};
  }

 private:
  std::size_t count_;
  std::array<std::span<const std::byte>, 12> few_;
  std::vector<std::span<const std::byte>> many_;
};

}  // namespace adverb::detail
