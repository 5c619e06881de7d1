#pragma once

#include <adverb/adverb.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "kv/resp_link.hpp"

namespace kv {

/// What a client borrows memory for. Each purpose may fill more of the budget than the previous
/// one, so that a command that has been read can always be answered.
enum class purpose : std::uint8_t {
  bulk,     ///< A long pipeline, or a command with more than one value's worth of bytes.
  request,  ///< At most one value that is being received.
  reply,    ///< At most one value that is being sent.
};

/// What the listener's reactor knows of a Redis client that a core serves.
struct resp_client {
  explicit resp_client(std::unique_ptr<resp_link> its_link) noexcept : link(std::move(its_link)) {}

  /// The time since a byte was last sent or received.
  [[nodiscard]] adverb::duration quiet_for() const noexcept {
    return std::min(link->since_last_sent(), link->since_last_received());
  }
  /// Whether the server is waiting for the peer, either to read replies or to send input.
  [[nodiscard]] bool is_peers_turn() const noexcept {
    return link->has_unsent_output() || (awaits_input && !link->has_unread_input());
  }
  /// Whether the peer has read any replies since it first fell behind.
  [[nodiscard]] bool is_slow_reader() const noexcept {
    // Even if the peer never reads, its socket buffer or receive window accepts some bytes at
    // first.
    constexpr std::chrono::milliseconds settling{500};
    return adverb::now() - link->since_last_sent() - settling > fell_behind_at.load();
  }
  void drop() noexcept {
    dropped = true;
    link->drop();
  }

  std::unique_ptr<resp_link> link;

  // The client's core writes these.
  std::atomic<std::size_t> borrowed_bytes = 0;
  std::atomic<bool> has_sent_command = false;
  std::atomic<bool> awaits_input = false;
  std::atomic<adverb::time_point> fell_behind_at = adverb::time_point::max();

  /// When the client was accepted, or last got memory that it had waited for.
  adverb::time_point served_at = adverb::now();
  std::optional<purpose> waits_for;
  bool dropped = false;
};

}  // namespace kv
