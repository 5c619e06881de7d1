#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace adverb::detail::builtin {

/// The work requests of a receive queue, each with a copy of its scatter/gather list, found by
/// serial numbers that wrap.
template <class Work>
class receive_slots {
 public:
  receive_slots(std::uint32_t depth, std::uint32_t max_elements)
      : works_(std::bit_ceil(depth)),
        elements_(works_.size() * max_elements),
        mask_(std::bit_ceil(depth) - 1),
        depth_(depth),
        max_elements_(max_elements) {}

  [[nodiscard]] bool full() const noexcept { return posted - freed >= depth_; }
  [[nodiscard]] bool takes(int elements) const noexcept {
    return elements >= 0 && static_cast<std::uint32_t>(elements) <= max_elements_;
  }

  Work& operator[](std::uint32_t serial) noexcept { return works_[serial & mask_]; }

  /// Copies the list of the work request that is being posted.
  std::span<const ibv_sge> keep(std::span<const ibv_sge> list) noexcept {
    const std::span kept{&elements_[std::size_t{posted & mask_} * max_elements_], list.size()};
    for (std::size_t i = 0; i < list.size(); ++i)
      kept[i] = {list[i].addr, list[i].length, list[i].lkey};
    return kept;
  }

  std::uint32_t freed = 0;
  std::uint32_t completed = 0;
  std::uint32_t posted = 0;

 private:
  std::vector<Work> works_;
  std::vector<ibv_sge> elements_;
  std::uint32_t mask_;
  std::uint32_t depth_;
  std::uint32_t max_elements_;
};

}  // namespace adverb::detail::builtin
