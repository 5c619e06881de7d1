#pragma once

#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/result.hpp>

#include <algorithm>
#include <cstdint>
#include <string_view>

// What plans and leases both check. `side` names the memory in an error, as in "local".

namespace adverb::detail::transfers {

inline result<void> check_count(std::size_t count) {
  if (count <= max_plan_size) return {};
  return error{errc::too_large}.with_cause("there are {} pages or ranges, and may be {}", count,
                                           max_plan_size);
}

inline result<void> check_range(byte_range range, std::uint64_t size, std::string_view side) {
  if (range.offset <= size && range.length <= size - range.offset) [[likely]] {
    return {};
  }
  return error{errc::out_of_range}.with_cause("{} bytes at {} lie outside the {} memory's {}",
                                              range.length, range.offset, side, size);
}

[[nodiscard]] inline std::uint64_t stride_of(const page_set& pages) noexcept {
  return pages.stride == 0 ? pages.page_bytes : pages.stride;
}

/// Gives the highest index.
inline result<std::uint32_t> check_pages(const page_set& pages, std::uint64_t size,
                                         std::string_view side) {
  if (const result<void> few = check_count(pages.indices.size()); !few) return few.error();
  const error invalid{errc::invalid_argument};
  if (pages.page_bytes == 0) return invalid.with_cause("page_bytes must be at least 1");
  if (stride_of(pages) < pages.page_bytes) {
    return invalid.with_cause("the {} stride of {} bytes is less than a page of {}", side,
                              pages.stride, pages.page_bytes);
  }
  std::uint32_t highest = 0;
  for (const std::uint32_t index : pages.indices) highest = std::max(highest, index);
  const std::uint64_t room = size - std::min(size, pages.offset);
  const std::uint64_t count =
      room < pages.page_bytes ? 0 : 1 + ((room - pages.page_bytes) / stride_of(pages));
  if (pages.indices.empty() || highest < count) return highest;
  return error{errc::out_of_range}.with_cause("the {} memory has {} pages, and so no page {}", side,
                                              count, highest);
}

}  // namespace adverb::detail::transfers
