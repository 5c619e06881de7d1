#pragma once

#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <array>
#include <cstdint>

#include "lane_layout.hpp"
#include "shared_file.hpp"
#include "transport/packet_link.hpp"
#include "transport/quiet_timer.hpp"

namespace adverb::detail::shm {

class ring_link;

/// A channel's packets through shared memory, with no work request, key or completion. Each packet
/// has a slot. A short message that is its turn's first goes in the slot, at once. All other
/// packets have a stretch of the data area too. The reader's count of released packets is the only
/// flow control.
///
/// Its `ring_link` polls it, and wakes a peer that sleeps.
class lane final : public packet_lane {
 public:
  lane(ring_link& link, shared_mapping<lane_layout> memory, role side, std::uint32_t data_bytes,
       const handlers& its_handlers) noexcept;
  ~lane() override;

  [[nodiscard]] bool try_begin(std::uint32_t word,
                               std::span<const std::byte> rest) noexcept override;
  void flush() noexcept override;
  void catch_up() noexcept override;

  [[nodiscard]] std::span<const std::byte> peek() noexcept override;
  void release() noexcept override;
  [[nodiscard]] bool is_crowded() const noexcept override;
  [[nodiscard]] std::size_t held_bytes() noexcept override { return held_bytes_; }

  /// Whether a packet has arrived, or room that is waited for, since this end last looked.
  [[nodiscard]] bool has_news() const noexcept {
    // A packet that fills its slot then crosses from the peer's cache in one go.
    __builtin_prefetch(&next_slot_->payload.back());
    return next_slot_->header.load().mark == next_mark_ || (blocked_ && has_room_news());
  }

  /// Passes the news on. Most often it is one packet in its slot, which a receive waits for.
  [[gnu::always_inline]] void report() noexcept {
    // The one load of this header: all else goes by the private copy.
    const slot_header header = next_slot_->header.load();
    if (header.mark != next_mark_ || header.place != slot_header::in_slot) return report_any();
    if (header.length > slot_payload_bytes || held_packets_ > 0 || blocked_) return report_any();
    if (!handlers_.consumer.try_consume({next_slot_->payload.data(), header.length})) {
      return report_any();
    }
    bytes_received += header.length;
    expect_next();
    count_release(arrived_, slot_share_);
  }

  [[nodiscard]] bool waits_for_room() const noexcept { return blocked_; }
  void on_link_gone() noexcept;

 private:
  static constexpr std::uint32_t cache_line = 64;

  [[nodiscard]] bool has_room_news() const noexcept {
    return freed_while_blocked_ || peer_released_.load() != freed_;
  }

  void expect_next() noexcept {
    next_slot_ = &in_.slots[++arrived_ % lane_slots];
    next_mark_ = slot_header::mark_of(arrived_);
  }

  void count_release(std::uint32_t packets, std::uint32_t weight) noexcept {
    own_released_.store(packets, std::memory_order_release);
    // A writer waits only on a lane that is over a quarter full, and so hears before that is empty.
    until_telling_ -= static_cast<std::int32_t>(weight);
    if (until_telling_ <= 0) tell_writer();
  }

  [[gnu::noinline]] void tell_writer() noexcept;
  [[gnu::noinline]] void report_any() noexcept;

  void open_packet(std::size_t wanted, traffic_class kind) noexcept override;
  [[nodiscard]] bool try_data_area(std::size_t wanted, traffic_class kind) noexcept;
  /// Gives its number.
  std::uint32_t count_packet(std::size_t length) noexcept;
  [[gnu::noinline]] void publish() noexcept;
  [[gnu::noinline]] void watch_for_quiet() noexcept;
  void end_turn() noexcept;
  /// Reads how much the peer has released.
  void refresh() noexcept;
  void free_idle_pages() noexcept;
  void leave_to_parent() noexcept { unshare(memory_); }
  void detach() noexcept;
  [[gnu::cold, gnu::noinline]] void violate() noexcept;

  ring_link* link_;  ///< Null once the connection has ended, or the peer has broken a rule.
  shared_mapping<lane_layout> memory_;
  lane_half& in_;
  lane_half& out_;
  std::atomic<std::uint32_t>& own_released_;
  std::atomic<std::uint32_t>& peer_released_;
  std::uint32_t data_bytes_;
  handlers handlers_;

  // Sending. Positions in the data area count bytes, and wrap around.
  std::byte* start_ = nullptr;  ///< Of the open packet, or null.
  bool blocked_ = false;
  bool freed_while_blocked_ = false;
  /// The peer's count is read once in a turn, which bounds what a turn sends.
  bool refreshed_ = false;
  bool in_turn_ = false;
  std::uint32_t published_ = 0;
  std::uint32_t freed_ = 0;  ///< As many packets were released when this end last looked.
  std::uint32_t data_head_ = 0;
  std::uint32_t data_tail_ = 0;
  /// How much of the memory was written, slots included, and at how much to watch for quiet.
  std::uint64_t touched_ = 0;
  std::uint64_t watch_from_;

  // Receiving.
  const lane_slot* next_slot_ = in_.slots.data();
  std::uint32_t next_mark_ = slot_header::mark_of(0);
  std::uint32_t arrived_ = 0;
  std::uint32_t held_bytes_ = 0;
  /// The writer is told once this much more has been released. A packet counts as at least a
  /// slot's share of the data area.
  std::int32_t until_telling_ = 0;
  std::uint32_t slot_share_ = data_bytes_ / lane_slots;

  deferred end_turn_{callback<>::to<&lane::end_turn>(this)};
  quiet_timer quiet_{touched_, callback<>::to<&lane::free_idle_pages>(this)};
  /// Private copies, by slot: of each header that has arrived, and of `data_head_` after each
  /// packet that was sent.
  std::array<slot_header, lane_slots> headers_{};
  std::array<std::uint32_t, lane_slots> data_ends_{};
  fork_hook on_fork_{callback<>::to<&lane::leave_to_parent>(this)};
};

}  // namespace adverb::detail::shm
