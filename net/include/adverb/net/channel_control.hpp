#pragma once

#include <adverb/net/channel.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace adverb {

/// What a protocol on top of a channel needs beside `send` and `receive`. RPC uses this,
/// `channel_budget`, `callback_send` and `callback_receive`, and nothing that is private to the
/// channel. It stays valid if the channel is moved or destroyed.
class channel_control {
 public:
  enum class phase : std::uint8_t {
    open,
    draining,  ///< Its server was asked to stop.
    ending,    ///< Nothing that is sent from now on can reach the peer.
  };
  /// The first bytes of a message, padded with zeros.
  using message_head = std::array<std::byte, 8>;

  explicit channel_control(const channel& controlled) noexcept;

  /// For messages that are independent of each other. Once both ends have called it, a message of
  /// over 16 KiB keeps no order with those whose sends are under way at the same time.
  void let_messages_overtake() noexcept;
  /// One-sided operations then keep their order only if they have the same remote key, and no
  /// message waits for a WRITE that is under way.
  void let_transfers_take_turns() noexcept;

  /// A message for which the heap has no room then does not end the channel. It is dropped, and its
  /// receive fails as `out_of_resources`.
  void survive_full_heap() noexcept;
  /// Gives something once after each such failure.
  [[nodiscard]] std::optional<message_head> take_dropped_head() noexcept;

  /// `channel::expose_async`, but sooner, for a key that reaches the peer on this channel alone.
  task<result<grant>> expose_for_message(lent_memory memory);

  [[nodiscard]] phase current_phase() const noexcept;
  /// While this is on, a receive that finds no message gives `cancelled`. A server turns it on as
  /// it begins to drain. Turn it off to wait for messages that work under way still needs.
  void set_draining(bool on) noexcept;

  /// Ends the connection soon, and fails the channel's operations with `reason`. Unlike
  /// `channel::abort`, it may be called from a callback.
  void fail(const error& reason) noexcept;
  /// Passes a failure to the log hook, with the peer's address. Of a server's shortages, only the
  /// first is passed on.
  void log(const error& failure) const noexcept;

  /// The `connection.timeout` of the channel's options, for the protocol's own handshake.
  [[nodiscard]] duration handshake_timeout() const noexcept;

 private:
  detail::counted_ptr<detail::channel_state> state_;
};

}  // namespace adverb
