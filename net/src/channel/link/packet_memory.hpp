#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/region.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "channel_wire.hpp"

namespace adverb::detail {

class packet_memory;

/// Equal buffers in one region. Each slot that uses one holds a reference, so the region goes once
/// the last slot has moved on to buffers of another size.
class packet_buffers final : public counted {
 public:
  packet_buffers(packet_memory& owner, region memory, std::uint32_t packet_bytes,
                 size_class size) noexcept;
  ~packet_buffers() override;

  [[nodiscard]] size_class size() const noexcept { return size_; }

  /// Receives count from the front and sends from the back, so the first buffers serve both.
  [[nodiscard]] registered_slice for_receive(std::size_t slot) const noexcept {
    return memory_.slice(slot * packet_bytes_, packet_bytes_);
  }
  [[nodiscard]] registered_slice for_send(std::size_t slot) const noexcept {
    return memory_.slice(memory_.size() - ((slot + 1) * packet_bytes_), packet_bytes_);
  }

 private:
  packet_memory& owner_;
  region memory_;
  std::uint32_t packet_bytes_;
  size_class size_;
};

/// Registers a channel's packet buffers, within the channel's cap and the process's budget.
class packet_memory : pinned {
 public:
  packet_memory(const queue_pair& connection, std::uint64_t buffer_bytes) noexcept;

  /// Makes the buffers that the channel always keeps, in place of any earlier ones.
  result<void> allocate_base(std::uint32_t packet_bytes);
  [[nodiscard]] const counted_ptr<packet_buffers>& base() const noexcept { return base_; }

  /// The largest at which both directions together stay within the cap.
  [[nodiscard]] size_class largest_size() const noexcept { return largest_size_; }
  /// Gives nothing if memory is short, and then for a while after.
  std::optional<counted_ptr<packet_buffers>> try_allocate(size_class size,
                                                          std::uint32_t count) noexcept;

 private:
  friend packet_buffers;

  result<counted_ptr<packet_buffers>> allocate(std::uint64_t bytes, std::uint32_t packet_bytes,
                                               size_class size);
  [[nodiscard]] std::uint64_t process_budget(size_class size) const noexcept;

  const queue_pair& connection_;
  std::uint64_t cap_;
  std::uint64_t held_ = 0;
  size_class largest_size_ = 0;
  time_point next_try_;
  counted_ptr<packet_buffers> base_;
};

}  // namespace adverb::detail
