#include "lane.hpp"

#include <algorithm>
#include <utility>

#include "ring_link.hpp"

namespace adverb::detail::shm {
namespace {

/// The two ends copy side by side, a packet apart.
constexpr std::uint32_t largest_packet = 32U << 10U;
/// Less than this is not worth the page faults that follow freeing it.
constexpr std::uint64_t least_lane_bytes_freed = 16U << 10U;

}  // namespace

lane::lane(ring_link& link, shared_mapping<lane_layout> memory, role side, std::uint32_t data_bytes,
           const handlers& its_handlers) noexcept
    : link_(&link),
      memory_(std::move(memory)),
      in_(memory_->halves[side == role::accepting ? 0 : 1]),
      out_(memory_->halves[side == role::accepting ? 1 : 0]),
      own_released_(memory_->released[side == role::accepting ? 0 : 1].packets),
      peer_released_(memory_->released[side == role::accepting ? 1 : 0].packets),
      data_bytes_(data_bytes),
      handlers_(its_handlers) {
  capacity_ = std::min(largest_packet, data_bytes / 4);
}

lane::~lane() {
  if (link_ != nullptr) link_->forget_lane();
}

void lane::on_link_gone() noexcept {
  catch_up();
  link_ = nullptr;
  start_ = next_ = end_ = nullptr;
  end_turn_.cancel();
  quiet_.cancel();
}

void lane::violate() noexcept {
  if (link_ != nullptr) std::exchange(link_, nullptr)->forget_lane();
  handlers_.on_violation("the peer corrupted the shared memory");
}

// Sending

void lane::open_packet(std::size_t wanted, traffic_class kind) noexcept {
  // A turn's first packet is likely to be its only one. Later records are packed together.
  if (std::exchange(in_turn_, true)) return open_in_data_area(wanted, kind);
  end_turn_.request();
  if (wanted > slot_payload_bytes || kind == traffic_class::bulk ||
      published_ - freed_ == lane_slots || link_ == nullptr) {
    return open_in_data_area(wanted, kind);
  }
  start_ = next_ = out_.slots[published_ % lane_slots].payload.data();
  end_ = start_ + slot_payload_bytes;
  place_ = slot_header::in_slot;
}

void lane::open_in_data_area(std::size_t wanted, traffic_class kind) noexcept {
  publish();
  wanted = std::min(wanted, capacity_);
  if (link_ == nullptr || try_data_area(wanted, kind)) return;
  if (!std::exchange(refreshed_, true)) refresh();
  if (link_ != nullptr && !try_data_area(wanted, kind)) blocked_ = true;
}

bool lane::try_data_area(std::size_t wanted, traffic_class kind) noexcept {
  const std::uint32_t eighths = kind == traffic_class::bulk ? 7 : 8;
  if (published_ - freed_ >= lane_slots / 8 * eighths) return false;
  std::uint32_t head = data_head_;
  std::uint32_t offset = head & (data_bytes_ - 1);
  if (data_bytes_ - offset < wanted) head += data_bytes_ - std::exchange(offset, 0);
  const std::uint32_t limit = data_bytes_ / 8 * eighths;
  if (head - data_tail_ + wanted > limit) return false;

  data_head_ = head;
  place_ = static_cast<std::uint16_t>(offset / cache_line);
  start_ = next_ = &out_.data[offset];
  end_ = start_ + std::min<std::size_t>(
                      {capacity_, data_bytes_ - offset, limit - (head - data_tail_)});
  return true;
}

[[gnu::always_inline]] inline void lane::publish() noexcept {
  if (start_ == nullptr) return;
  const auto length = static_cast<std::uint32_t>(next_ - start_);
  const std::uint32_t number = published_++;
  out_.slots[number % lane_slots].header.store(
      {slot_header::mark_of(number), static_cast<std::uint16_t>(length), place_},
      std::memory_order_release);
  if (place_ != slot_header::in_slot) {
    data_head_ += (length + cache_line - 1) / cache_line * cache_line;
    touched_ += length;
  }
  data_ends_[number % lane_slots] = data_head_;
  touched_ += sizeof(lane_slot);
  bytes_sent += length;
  start_ = next_ = end_ = nullptr;
}

void lane::flush() noexcept { publish(); }

void lane::end_turn() noexcept {
  publish();
  in_turn_ = refreshed_ = false;
  if (link_ == nullptr) return;
  link_->on_lane_written();
  if (touched_ - touched_when_freed_ >= least_lane_bytes_freed) quiet_.watch(least_lane_bytes_freed);
}

void lane::refresh() noexcept {
  const std::uint32_t released = peer_released_.load();
  if (released == freed_) return;
  if (released - freed_ > published_ - freed_) return violate();
  freed_ = released;
  data_tail_ = data_ends_[(released - 1) % lane_slots];
  // Whoever waits must hear of it, even if another writer asked.
  freed_while_blocked_ = blocked_;
}

void lane::free_idle_pages() noexcept {
  refresh();
  if (link_ == nullptr) return;
  if (freed_ != published_ || start_ != nullptr) return quiet_.watch(least_lane_bytes_freed);
  free_pages(std::as_writable_bytes(std::span{&out_, 1}));
  touched_when_freed_ = touched_;
}

// Receiving

void lane::report() noexcept {
  if (is_ready(arrived_)) {
    catch_up();
    handlers_.on_arrival();
  }
  if (!blocked_) [[likely]]
    return;
  refresh();
  if (!std::exchange(freed_while_blocked_, false)) return;
  blocked_ = false;
  refreshed_ = true;
  handlers_.on_room();
}

void lane::catch_up() noexcept {
  while (link_ != nullptr) {
    // The one load of this header: all else goes by the private copy.
    const slot_header header = in_.slots[arrived_ % lane_slots].header.load();
    if (header.mark != slot_header::mark_of(arrived_)) return;
    const bool fits = header.place == slot_header::in_slot
                          ? header.length <= slot_payload_bytes
                          : (header.place * cache_line) + header.length <= data_bytes_;
    if (!fits || header.length == 0 || held_packets_ == lane_slots) return violate();
    headers_[arrived_++ % lane_slots] = header;
    ++held_packets_;
    held_bytes_ += header.length;
    bytes_received += header.length;
  }
}

std::span<const std::byte> lane::peek() noexcept {
  const std::uint32_t slot = (arrived_ - held_packets_) % lane_slots;
  const slot_header header = headers_[slot];
  if (header.place == slot_header::in_slot) return {in_.slots[slot].payload.data(), header.length};
  return {&in_.data[std::size_t{header.place} * cache_line], header.length};
}

void lane::release() noexcept {
  const std::uint32_t oldest = arrived_ - held_packets_--;
  const std::uint32_t length = headers_[oldest % lane_slots].length;
  held_bytes_ -= length;
  own_released_.store(oldest + 1, std::memory_order_release);
  // A writer waits only on a lane that is over half full, and so hears well before that is empty.
  released_bytes_ += std::max(length, data_bytes_ / lane_slots);
  if (released_bytes_ < data_bytes_ / 4 || link_ == nullptr) return;
  released_bytes_ = 0;
  link_->on_lane_released();
}

bool lane::is_crowded() const noexcept {
  return held_packets_ >= lane_slots / 4 || held_bytes_ >= data_bytes_ / 4;
}

}  // namespace adverb::detail::shm
