#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "transport/packet_link.hpp"

namespace adverb::detail {

/// The records that have arrived and are not yet consumed.
///
/// A channel guarantees to buffer `promised_bytes` while its program is not receiving. But a link
/// holds only a few packets, and they may be tiny. So when the link is crowded, its packets are
/// copied to the heap, up to `promised_bytes`, and released.
class record_input : pinned {
 public:
  record_input(packet_source& source, std::size_t promised_bytes) noexcept
      : source_(&source), promised_bytes_(promised_bytes) {}

  /// Drops the records that have arrived, and takes later ones from `source`.
  void restart(packet_source& source) noexcept;

  [[nodiscard]] bool empty() const noexcept { return unread_.empty() && !source_->has_packet(); }

  /// Returns a span of the oldest records, which is empty if there are none. The peer may be able
  /// to modify the bytes concurrently.
  [[nodiscard]] std::span<const std::byte> records() noexcept {
    if (unread_.empty() && source_->has_packet()) unread_ = source_->peek();
    return unread_;
  }

  void consume(std::size_t count) noexcept {
    unread_ = unread_.subspan(count);
    if (!unread_.empty()) return;
    ++packets_consumed_;
    copies_.empty() ? source_->release() : drop_oldest_copy();
  }

  /// Call this when records have arrived and no receive is waiting for them.
  void on_unclaimed() noexcept {
    if (source_->has_packet()) relieve_soon();
  }

 private:
  [[gnu::noinline]] void drop_oldest_copy() noexcept;
  [[gnu::noinline]] void relieve_soon() noexcept;
  void look_later() noexcept;
  void look() noexcept;
  void move_to_heap() noexcept;
  void append_copy(std::span<const std::byte> packet);

  packet_source* source_;
  /// Points into the oldest heap copy if there is one, and otherwise into the source's oldest
  /// packet.
  std::span<const std::byte> unread_;
  std::list<std::vector<std::byte>> copies_;
  std::size_t copied_bytes_ = 0;
  std::size_t promised_bytes_;
  std::uint64_t packets_consumed_ = 0;  ///< Since the timer was started.
  timer timer_{callback<>::to<&record_input::look>(this)};
};

}  // namespace adverb::detail
