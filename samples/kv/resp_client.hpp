#pragma once

#include <adverb/adverb.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace kv {

/// What a client's memory is for. Each may fill more of the budget than the one before, so that a
/// command that has been read can always be answered.
enum class purpose : std::uint8_t {
  bulk,     ///< A long pipeline, or a command with more than one value's worth of bytes.
  request,  ///< Up to a value that is being received.
  reply,    ///< Up to a value that is being sent.
};

/// What the listener's reactor knows of a Redis client that a core serves. The descriptor stays
/// open for as long as this lives.
struct resp_client {
  /// For how long no byte has moved in either direction. The kernel knows that best, as it sees the
  /// peer read long before the socket takes more.
  [[nodiscard]] adverb::duration quiet_for() const noexcept;
  /// The peer has replies to take, or has yet to send what its core waits for.
  [[nodiscard]] bool is_peers_turn() const noexcept;
  /// The peer has read replies after it first fell behind.
  [[nodiscard]] bool is_slow_reader() const noexcept;
  [[nodiscard]] bool has_unread_input() const noexcept;
  [[nodiscard]] bool has_gone() const noexcept;
  /// Fails what its core reads and writes, which ends the connection.
  void drop() noexcept;

  int fd = -1;

  // Its core writes these.
  std::atomic<std::size_t> borrowed_bytes = 0;
  std::atomic<bool> has_sent_command = false;
  std::atomic<bool> awaits_input = false;
  std::atomic<adverb::time_point> fell_behind_at = adverb::time_point::max();

  /// When it was accepted, or last got memory that it had waited for.
  adverb::time_point served_at = adverb::now();
  std::optional<purpose> waits_for;
  bool dropped = false;
};

}  // namespace kv
