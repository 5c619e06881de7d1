#pragma once

#include <adverb/net/channel.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace adverb {

/// Controls for a protocol that is built on a channel and needs more than `send` and `receive`.
/// adverb's RPC is such a protocol: it uses this class, `channel_budget`, `callback_send` and
/// `callback_receive`, and none of the channel's internals. The object stays valid if the channel
/// is moved or destroyed.
class channel_control {
 public:
  enum class phase : std::uint8_t {
    open,
    draining,  ///< The channel's server is shutting down.
    ending,    ///< Nothing that is sent from now on can reach the peer.
  };
  /// The first bytes of a message, padded with zeros.
  using message_head = std::array<std::byte, 8>;

  explicit channel_control(const channel& controlled) noexcept;

  /// Avoids head-of-line blocking, for a protocol whose messages are independent of each other.
  /// Once both ends have called this, a message of over 16 KiB is no longer ordered with the
  /// messages that are being sent at the same time.
  void let_messages_overtake() noexcept;
  /// Relaxes the order of one-sided operations. From now on they stay in order only if they use the
  /// same rkey, and messages no longer wait for WRITEs that are in progress.
  void let_transfers_take_turns() noexcept;

  /// From now on, failing to allocate memory for an incoming message does not end the channel. The
  /// message is dropped, and its receive fails with `out_of_resources`.
  void survive_full_heap() noexcept;
  /// Returns the first bytes of the message that was last dropped for lack of memory, once for each
  /// such failure. Otherwise returns an empty optional.
  [[nodiscard]] std::optional<message_head> take_dropped_head() noexcept;

  /// Like `channel::expose_async`, but does not wait for the bind of a memory window to complete.
  /// Use it only if the rkey reaches the peer in a message on this channel, which follows the bind.
  task<result<grant>> expose_for_message(lent_memory memory);

  [[nodiscard]] phase current_phase() const noexcept;
  /// While draining is on, a receive that finds no message fails with `cancelled` instead of
  /// waiting. A server turns it on when its drain begins. Turn it off to wait for messages that
  /// work in progress still needs.
  void set_draining(bool on) noexcept;

  /// Fails the channel's operations with `reason`, and has the reactor end the connection soon.
  /// Unlike `channel::abort`, this may be called from a callback.
  void fail(const error& reason) noexcept;
  /// Reports `failure` to the log hook, with the peer's address. On a server, `out_of_resources` is
  /// logged only once while the same resource keeps running out.
  void log(const error& failure) const noexcept;

  /// The channel's `connection.timeout` option, as a timeout for the protocol's own handshake.
  [[nodiscard]] duration handshake_timeout() const noexcept;

 private:
  detail::counted_ptr<detail::channel_state> state_;
};

}  // namespace adverb
