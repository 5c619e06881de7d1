#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "borrowed_array.hpp"

namespace adverb::detail::builtin {

/// The work requests of a send queue, found by serial numbers that wrap. Each is followed by room
/// for its scatter/gather list or its inline data, and stays in place until it has completed.
///
/// The first few since the queue was last empty are in memory of its own. Only a longer run borrows
/// a ring of the full depth, so a quiet queue is small however deep it is.
template <class Work>
class send_slots {
 public:
  explicit send_slots(const ibv_qp_cap& capacity)
      : depth_(capacity.max_send_wr),
        mask_(std::bit_ceil(depth_) - 1),
        stride_(sizeof(Work) + tail_bytes(capacity)),
        own_(own_count * stride_),
        ring_(std::bit_ceil(depth_) * stride_) {}

  [[nodiscard]] bool full() const noexcept { return posted - freed >= depth_; }

  /// The slot for the request that is being posted, which holds junk.
  Work& next() {
    if (posted - first_ >= own_count) ring_.borrow();
    return (*this)[posted];
  }

  /// Of a request that has not completed.
  Work& operator[](std::uint32_t serial) noexcept {
    const std::uint32_t place = serial - first_;
    return *reinterpret_cast<Work*>(place < own_count ? own_.data() + (place * stride_)
                                                      : ring_.data() + ((place & mask_) * stride_));
  }

  static std::byte* tail_of(Work& slot) noexcept { return reinterpret_cast<std::byte*>(&slot + 1); }

  void restart_if_empty() noexcept {
    if (completed != posted) return;
    first_ = posted;
    ring_.give_back();
  }

  std::uint32_t freed = 0;
  std::uint32_t completed = 0;
  std::uint32_t posted = 0;

 private:
  static constexpr std::uint32_t own_count = 16;

  static std::size_t tail_bytes(const ibv_qp_cap& capacity) noexcept {
    const std::size_t for_inline =
        (capacity.max_inline_data + sizeof(ibv_sge) - 1) / sizeof(ibv_sge);
    return std::max<std::size_t>(capacity.max_send_sge, for_inline) * sizeof(ibv_sge);
  }

  std::uint32_t first_ = 0;
  std::uint32_t depth_;
  std::uint32_t mask_;
  std::size_t stride_;
  std::vector<std::byte> own_;
  borrowed_array<std::byte> ring_;
};

}  // namespace adverb::detail::builtin
