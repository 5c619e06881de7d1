#include "lane.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "copy_for_peer.hpp"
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
      handlers_(its_handlers),
      watch_from_(least_lane_bytes_freed) {
  capacity_ = std::min(largest_packet, data_bytes / 4);
}

lane::~lane() {
  if (link_ != nullptr) link_->forget_lane();
}

void lane::on_link_gone() noexcept {
  catch_up();
  detach();
}

void lane::detach() noexcept {
  link_ = nullptr;
  start_ = next_ = end_ = nullptr;
  // The turn never ends, so no packet is opened in a slot.
  in_turn_ = true;
  end_turn_.cancel();
  quiet_.cancel();
}

void lane::violate() noexcept {
  if (link_ != nullptr) link_->forget_lane();
  detach();
  handlers_.on_violation("the peer corrupted the shared memory");
}

// Sending

// A turn's first message is likely to be its only one. Later ones are packed together.
bool lane::try_begin(std::uint32_t word, std::span<const std::byte> rest) noexcept {
  static_assert(sizeof word + short_bytes == slot_payload_bytes);
  if (in_turn_ || published_ - freed_ == lane_slots) return false;
  in_turn_ = true;
  // The reader takes back each cache line that it spins on as soon as it can. So both are fetched
  // together, and the one with the mark is written last and in one go.
  const std::uint32_t number = count_packet(sizeof word + rest.size());
  lane_slot& slot = out_.slots[number % lane_slots];
  prefetch_for_writing(&slot);
  prefetch_for_writing(&slot.payload[rest.size()]);
  copy_back_to_front(&slot.payload[sizeof word], rest);
  std::memcpy(slot.payload.data(), &word, sizeof word);
  slot.publish(number, sizeof word + rest.size(), slot_header::in_slot);
  scheduler::running().defer(end_turn_);
  return true;
}

void lane::open_packet(std::size_t wanted, traffic_class kind) noexcept {
  flush();
  if (link_ == nullptr) return;
  in_turn_ = true;
  end_turn_.request();
  wanted = std::min(wanted, capacity_);
  if (try_data_area(wanted, kind)) return;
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
  start_ = next_ = &out_.data[offset];
  const std::size_t free_bytes = std::min(data_bytes_ - offset, limit - (head - data_tail_));
  end_ = start_ + std::min(capacity_, free_bytes);
  return true;
}

[[gnu::always_inline]] inline std::uint32_t lane::count_packet(std::size_t length) noexcept {
  data_ends_[published_ % lane_slots] = data_head_;
  touched_ += sizeof(lane_slot);
  bytes_sent += length;
  return published_++;
}

void lane::publish() noexcept {
  const auto length = static_cast<std::uint32_t>(next_ - start_);
  const auto place = static_cast<std::uint16_t>((start_ - out_.data.data()) / cache_line);
  data_head_ += (length + cache_line - 1) / cache_line * cache_line;
  touched_ += length;
  const std::uint32_t number = count_packet(length);
  out_.slots[number % lane_slots].publish(number, length, place);
  start_ = next_ = end_ = nullptr;
}

void lane::flush() noexcept {
  if (start_ != nullptr) publish();
}

void lane::end_turn() noexcept {
  flush();
  in_turn_ = refreshed_ = false;
  if (touched_ >= watch_from_) watch_for_quiet();
  link_->on_lane_written();
}

void lane::watch_for_quiet() noexcept {
  watch_from_ = std::numeric_limits<std::uint64_t>::max();
  quiet_.watch(least_lane_bytes_freed);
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
  watch_from_ = touched_ + least_lane_bytes_freed;
}

// Receiving

void lane::report_any() noexcept {
  const std::uint32_t before = arrived_;
  catch_up();
  if (arrived_ != before) handlers_.consumer.resume();
  if (!blocked_) return;
  refresh();
  if (!std::exchange(freed_while_blocked_, false)) return;
  blocked_ = false;
  refreshed_ = true;
  handlers_.on_room();
}

void lane::catch_up() noexcept {
  while (link_ != nullptr) {
    const slot_header header = next_slot_->header.load();
    if (header.mark != next_mark_) return;
    const bool fits = header.place == slot_header::in_slot
                          ? header.length <= slot_payload_bytes
                          : (header.place * cache_line) + header.length <= data_bytes_;
    if (!fits || header.length == 0 || held_packets_ == lane_slots) return violate();
    headers_[arrived_ % lane_slots] = header;
    expect_next();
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
  count_release(oldest + 1, std::max(length, slot_share_));
}

void lane::tell_writer() noexcept {
  until_telling_ = static_cast<std::int32_t>(data_bytes_ / 4);
  if (link_ != nullptr) link_->on_lane_released();
}

bool lane::is_crowded() const noexcept {
  return held_packets_ >= lane_slots / 4 || held_bytes_ >= data_bytes_ / 4;
}

}  // namespace adverb::detail::shm
