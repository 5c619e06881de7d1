#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "channel/link/packet_outbox.hpp"
#include "channel/link/progress_meter.hpp"
#include "channel/transfer/transfer_barrier.hpp"
#include "key_history.hpp"
#include "window_pool.hpp"

namespace adverb::detail {

/// A key that the peer may be using.
struct open_key : list_node {
  void settle(bool by_the_peer) noexcept {
    released = released || by_the_peer;
    settled.set();
  }

  event settled;  ///< The peer has released it, or the connection has ended.
  bool released = false;
  std::uint64_t bytes = 0;
  const region_keys* region = nullptr;  ///< If the memory is part of one.
  std::optional<std::uint32_t> name;    ///< The key by which the peer can release it.
};

/// The keys that this end has granted, and its releases of the peer's. A release travels in a
/// control packet, so neither end's program has to be receiving.
class grant_book final : memory_user {
 public:
  /// Those of the last registrations.
  using latest_keys = std::array<std::optional<std::uint32_t>, 2>;

  /// It is a part of `channel`.
  grant_book(counted& channel, const queue_pair& connection, const protocol_port& port,
             const connection_memory& memory, packet_outbox& outbox, progress_meter& meter,
             transfer_barrier& transfers, duration grace_period,
             callback<const error&> abort_channel) noexcept
      : channel_(channel),
        connection_(connection),
        port_(port),
        memory_(memory),
        outbox_(outbox),
        meter_(meter),
        transfers_(transfers),
        grace_period_(grace_period),
        abort_channel_(abort_channel) {}

  [[nodiscard]] counted& channel() const noexcept { return channel_; }
  [[nodiscard]] const std::string& peer_address() const noexcept {
    return connection_.peer_address();
  }
  [[nodiscard]] const protocol_port& port() const noexcept { return port_; }
  [[nodiscard]] const connection_memory& memory() const noexcept { return memory_; }
  // These need an entry to have been added.
  [[nodiscard]] window_pool& windows() noexcept { return keys_->windows; }
  [[nodiscard]] const key_history& history() const noexcept { return keys_->history; }
  [[nodiscard]] const latest_keys& latest() const noexcept { return keys_->latest; }

  void abort_channel(const error& reason) const noexcept { abort_channel_(reason); }

  void add(open_key& entry);
  void note_registration(std::uint32_t key);
  void name(open_key& entry, std::uint32_t key);
  /// It need not have been added.
  void remove(open_key& entry) noexcept;
  /// Waits for a window's request, which is behind all others of the send queue.
  /// Stop: ends the connection once nothing has moved for the grace period.
  task<void> await_idle(window_pool::lease window);
  /// Waits until `entry` is settled, or the peer has had its time. Stop: has no effect.
  task<void> await_release(open_key& entry);
  /// For a connection that is ending. Stop: has no effect.
  task<void> await_end();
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

  /// Most channels never need it.
  struct given_keys {
    explicit given_keys(const grant_book& book) noexcept
        : windows(book.port_, book.memory_, history, book.abort_channel_) {}

    key_history history;
    latest_keys latest;
    window_pool windows;
    std::unordered_map<std::uint32_t, open_key*> by_name;
  };

  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override { abort_channel(region_destroyed_error()); }
  void send_releases() noexcept;

  counted& channel_;
  const queue_pair& connection_;
  const protocol_port& port_;
  const connection_memory& memory_;
  packet_outbox& outbox_;
  progress_meter& meter_;
  transfer_barrier& transfers_;
  duration grace_period_;
  callback<const error&> abort_channel_;
  std::unique_ptr<given_keys> keys_;
  intrusive_list<open_key> granted_;
  std::uint64_t granted_bytes_ = 0;
  std::vector<unsent_release> unsent_;
  std::uint64_t sent_ = 0;
  std::uint64_t confirmed_ = 0;
  event changed_;
  bool ended_ = false;
};

}  // namespace adverb::detail
