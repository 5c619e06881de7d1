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
/// A link holds few packets, which may be tiny, yet a channel promises to take in a number of bytes
/// while its program does not receive. So the packets of a crowded link move to the heap, up to
/// that number.
class record_input : pinned {
 public:
  record_input(packet_source& source, std::size_t promised_bytes) noexcept
      : source_(&source), promised_bytes_(promised_bytes) {}

  /// Drops the records that have arrived, and takes later ones from `source`.
  void restart(packet_source& source) noexcept;

  [[nodiscard]] bool empty() const noexcept { return unread_.empty() && !source_->has_packet(); }

  /// Some of the oldest records, or nothing. The peer may be able to change them.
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

  /// To be called when records have arrived, and no receive waits for them.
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
  /// Within the oldest copy if there is any, and else within the source's oldest packet.
  std::span<const std::byte> unread_;
  std::list<std::vector<std::byte>> copies_;
  std::size_t copied_bytes_ = 0;
  std::size_t promised_bytes_;
  std::uint64_t packets_consumed_ = 0;  ///< Since the timer was started.
  timer timer_{callback<>::to<&record_input::look>(this)};
};

}  // namespace adverb::detail
