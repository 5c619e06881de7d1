#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/connection_memory.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "channel_wire.hpp"

namespace adverb::detail {

class packet_memory;

/// Equal buffers in one region. Each slot that uses one holds a reference, so the region goes once
/// the last slot has moved on to buffers of another size.
class packet_buffers final : public counted {
 public:
  /// It has no memory until `set_memory`.
  packet_buffers(packet_memory& owner, std::uint32_t count, std::uint32_t packet_bytes,
                 size_class size);
  ~packet_buffers() override;

  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  /// The bytes count against the budgets while a copy of this lives, on whatever thread.
  [[nodiscard]] const std::shared_ptr<void>& charge() const noexcept { return charge_; }
  void set_memory(region memory) noexcept { memory_ = std::move(memory); }

  [[nodiscard]] size_class size() const noexcept { return size_; }

  /// Receives count from the front and sends from the back, so the first buffers serve both.
  [[nodiscard]] registered_slice for_receive(std::size_t slot) const noexcept {
    return memory_->slice(slot * packet_bytes_, packet_bytes_);
  }
  [[nodiscard]] registered_slice for_send(std::size_t slot) const noexcept {
    return memory_->slice(bytes_ - ((slot + 1) * packet_bytes_), packet_bytes_);
  }

 private:
  packet_memory& owner_;
  std::optional<region> memory_;
  std::uint64_t bytes_;
  std::uint32_t packet_bytes_;
  size_class size_;
  std::shared_ptr<void> charge_;
};

/// Registers a channel's packet buffers, within the channel's cap and the process's budget.
class packet_memory : pinned {
 public:
  packet_memory(const queue_pair& connection, const connection_memory& source,
                std::uint64_t buffer_bytes) noexcept;

  /// Makes the buffers that the channel always keeps, in place of any of another size.
  task<result<void>> allocate_base(std::uint32_t packet_bytes);
  [[nodiscard]] const counted_ptr<packet_buffers>& base() const noexcept { return base_; }

  /// The largest at which both directions together stay within the cap.
  [[nodiscard]] size_class largest_size() const noexcept { return largest_size_; }

 private:
  friend packet_buffers;
  friend class buffer_growth;

  /// Gives nothing if memory is short, and then for a while after.
  std::optional<counted_ptr<packet_buffers>> try_reserve(size_class size,
                                                         std::uint32_t count) noexcept;
  void back_off() noexcept;
  [[nodiscard]] std::uint64_t process_budget(size_class size) const noexcept;

  const queue_pair& connection_;
  const connection_memory& source_;
  std::uint32_t base_packet_bytes_ = 0;
  std::uint64_t cap_;
  std::shared_ptr<std::atomic<std::uint64_t>> held_;  ///< Made with the first buffers.
  size_class largest_size_ = 0;
  time_point next_try_;
  counted_ptr<packet_buffers> base_;
};

/// Gets larger buffers for one direction of a channel.
class buffer_growth : pinned {
 public:
  using handler = callback<const counted_ptr<packet_buffers>&>;

  buffer_growth(packet_memory& memory, std::uint32_t count, handler on_grown) noexcept
      : memory_(memory), count_(count), on_grown_(on_grown) {}

  /// Calls back now or, on a slow device, later. It does nothing while an earlier request is open,
  /// or memory is short.
  void request(size_class size) noexcept;
  void cancel() noexcept {
    allocation_.cancel();
    reserved_.reset();
  }

 private:
  void on_allocated(result<region>& made) noexcept;

  packet_memory& memory_;
  std::uint32_t count_;
  handler on_grown_;
  std::optional<counted_ptr<packet_buffers>> reserved_;
  background_allocation allocation_{
      callback<result<region>&>::to<&buffer_growth::on_allocated>(this)};
};

}  // namespace adverb::detail
