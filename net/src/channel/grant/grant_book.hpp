#pragma once

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/task.hpp>

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "channel/link/packet_outbox.hpp"

namespace adverb::detail {

/// A key that the peer may be using.
struct open_key {
  void settle(bool by_the_peer) noexcept {
    released = released || by_the_peer;
    settled.set();
  }

  event settled;  ///< The peer has released it, or the connection has ended.
  bool released = false;
};

/// The keys that this end has granted, and its releases of the peer's. A release travels in a
/// control packet, so neither end's program has to be receiving.
class grant_book : pinned {
 public:
  explicit grant_book(packet_outbox& outbox) noexcept : outbox_(outbox) {}

  void add(std::uint32_t key, open_key& entry);
  void remove(std::uint32_t key) noexcept { granted_.erase(key); }
  void on_release(std::span<const std::byte> keys) noexcept;

  /// Errors: cancelled, disconnected.
  task<result<void>> release(std::uint32_t key);
  /// Says whether a release was waiting for it.
  [[nodiscard]] bool on_confirmation() noexcept;
  /// Sends the releases that wait, if the last ones are confirmed and there is room.
  void resume() noexcept {
    if (!unsent_.empty()) send_releases();
  }

  void on_ended() noexcept;

 private:
  void send_releases() noexcept;

  packet_outbox& outbox_;
  std::unordered_map<std::uint32_t, open_key*> granted_;
  std::vector<std::uint32_t> unsent_;  ///< In the wire's byte order.
  std::uint64_t sent_ = 0;
  std::uint64_t confirmed_ = 0;
  event changed_;
  bool ended_ = false;
};

}  // namespace adverb::detail
