#include "record_input.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>
#include <new>

namespace adverb::detail {

void record_input::restart(packet_source& source) noexcept {
  timer_.cancel();
  unread_ = {};
  copies_.clear();
  copied_bytes_ = 0;
  while (source_->has_packet()) source_->release();
  source_ = &source;
}

void record_input::drop_oldest_copy() noexcept {
  copied_bytes_ -= copies_.front().size();
  copies_.pop_front();
  if (!copies_.empty()) unread_ = copies_.front();
  if (source_->is_crowded()) look_later();
}

void record_input::relieve_soon() noexcept {
  if (timer_.running() || !source_->is_crowded()) return;
  constexpr std::size_t cheap_to_copy = 16U << 10U;
  source_->held_bytes() < cheap_to_copy ? move_to_heap() : look_later();
}

void record_input::look_later() noexcept {
  if (timer_.running()) return;
  packets_consumed_ = 0;
  timer_.start(deadline_after(std::chrono::milliseconds{1}));
}

// If the program has consumed packets since the last check, it is freeing the link's space itself,
// so no copy is needed yet.
void record_input::look() noexcept {
  if (source_->is_crowded()) packets_consumed_ > 0 ? look_later() : move_to_heap();
}

void record_input::move_to_heap() noexcept try {
  while (source_->has_packet()) {
    const std::span<const std::byte> packet = copies_.empty() ? records() : source_->peek();
    const std::size_t consumed = copies_.empty() ? 0 : copies_.front().size() - unread_.size();
    if (copied_bytes_ - consumed + packet.size() > promised_bytes_) return;
    note_rare_state("records moved to the heap");
    append_copy(packet);
    unread_ = std::span{copies_.front()}.subspan(consumed);
    source_->release();
  }
} catch (const std::bad_alloc&) {
  // The records stay where they are, and the peer waits.
  note_rare_state("no heap for records");
}

void record_input::append_copy(std::span<const std::byte> packet) {
  if (copies_.empty() || copies_.back().capacity() - copies_.back().size() < packet.size()) {
    constexpr std::size_t smallest_block = 4096;
    std::vector<std::byte> block;
    block.reserve(std::max(packet.size(), smallest_block));
    copies_.push_back(std::move(block));
  }
  copies_.back().insert(copies_.back().end(), packet.begin(), packet.end());
  copied_bytes_ += packet.size();
}

}  // namespace adverb::detail
