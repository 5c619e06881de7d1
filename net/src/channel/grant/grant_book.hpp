#pragma once

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "channel/link/packet_outbox.hpp"
#include "channel/link/progress_meter.hpp"
#include "channel/transfer/transfer_barrier.hpp"

namespace adverb::detail {

/// A key that the peer may be using.
struct open_key {
  void settle(bool by_the_peer) noexcept {
    released = released || by_the_peer;
    settled.set();
  }

  event settled;  ///< The peer has released it, or the connection has ended.
  bool released = false;
  std::uint64_t bytes = 0;
  const region_keys* region = nullptr;  ///< If the memory is part of one.
};

/// The keys that this end has granted, and its releases of the peer's. A release travels in a
/// control packet, so neither end's program has to be receiving.
class grant_book final : memory_user {
 public:
  grant_book(const queue_pair& connection, packet_outbox& outbox, progress_meter& meter,
             transfer_barrier& transfers, duration grace_period,
             callback<const error&> abort_channel) noexcept
      : connection_(connection),
        outbox_(outbox),
        meter_(meter),
        transfers_(transfers),
        grace_period_(grace_period),
        abort_channel_(abort_channel) {}

  [[nodiscard]] const queue_pair& connection() const noexcept { return connection_; }
  void abort_channel(const error& reason) const noexcept { abort_channel_(reason); }

  void add(std::uint32_t key, open_key& entry);
  void remove(std::uint32_t key, const open_key& entry) noexcept;
  /// Waits until `entry` is settled, or the peer has had its time. Stop: has no effect.
  task<void> await_release(open_key& entry);
  void on_release(std::span<const std::byte> keys) noexcept;

  /// It goes after the earlier operations that use `key`. Errors: cancelled, disconnected.
  task<result<void>> release(std::uint32_t key);
  /// Says whether a release was waiting for it.
  [[nodiscard]] bool on_confirmation() noexcept;
  /// Sends the releases that wait, if the last ones are confirmed and there is room.
  void resume() noexcept {
    if (!unsent_.empty()) send_releases();
  }

  void on_ended() noexcept;

 private:
  struct unsent_release {
    std::uint32_t key;
    std::uint64_t after_transfers;
  };

  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override { abort_channel(region_destroyed_error()); }
  void send_releases() noexcept;

  const queue_pair& connection_;
  packet_outbox& outbox_;
  progress_meter& meter_;
  transfer_barrier& transfers_;
  duration grace_period_;
  callback<const error&> abort_channel_;
  std::unordered_map<std::uint32_t, open_key*> granted_;
  std::uint64_t granted_bytes_ = 0;
  std::vector<unsent_release> unsent_;
  std::uint64_t sent_ = 0;
  std::uint64_t confirmed_ = 0;
  event changed_;
  bool ended_ = false;
};

}  // namespace adverb::detail
