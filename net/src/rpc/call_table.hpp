#pragma once

#include <adverb/net/channel_control.hpp>

#include <cstdint>
#include <vector>

#include "served_call.hpp"

namespace adverb::detail {

/// One connection's open calls at the server, by slot. It passes on what the client says about
/// them.
class call_table : pinned {
 public:
  call_table(const channel& peer, std::uint32_t max_calls, bool has_streams) noexcept
      : control_(peer), max_calls_(max_calls), has_streams_(has_streams) {}

  [[nodiscard]] std::vector<call_slot>& slots() noexcept { return slots_; }

  /// Ends the connection if the client may not make a call in the slot.
  bool check_slot(std::uint32_t id) {
    const std::uint32_t index = id % max_call_slots;
    return (index < slots_.size() && slots_[index].call == nullptr) || check_unusual_slot(id);
  }

  /// Takes any message that does not begin a call.
  void on_message(message arrived);
  /// The same for one of which only the head is left, since the heap had no room.
  void on_dropped(std::span<const std::byte> head, const error& reason);
  /// The connection has ended.
  void end_streams(const error& reason) noexcept;

 private:
  bool check_unusual_slot(std::uint32_t id);
  /// Null if it is beyond the server's limit.
  call_slot* slot_of(std::uint32_t id);
  [[nodiscard]] bool is_for_stream(const std::optional<short_header>& header) const noexcept;
  /// Null if it has ended, which the client may not know yet.
  stream_state* stream_of(std::uint32_t id) noexcept;
  void take_cancels(std::span<const std::byte> bytes);
  void cancel(std::uint32_t id);

  channel_control control_;
  std::uint32_t max_calls_;
  bool has_streams_;
  std::vector<call_slot> slots_;
};

}  // namespace adverb::detail
