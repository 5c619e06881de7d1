#pragma once

// Sending and receiving with callbacks instead of coroutines, for a protocol that must keep running
// while every task is being cancelled. A callback runs inside the reactor's loop, or inside another
// call on the channel. It must not throw, and must not destroy or abort the channel. It may call
// `channel_control::fail`.

#include <adverb/net/channel.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <span>

namespace adverb {

/// A member function bound to an object: `channel_callback::to<&owner::on_message>(this)`.
using channel_callback = detail::callback<>;

/// Receives one message for each call of `start`. Destroying the object cancels a pending receive,
/// and the callback is not called.
class callback_receive : detail::pinned {
 public:
  /// `on_end` is called when a receive completes. It may call `start` again.
  callback_receive(channel& from, channel_callback on_end) noexcept : receive_(from.receive()) {
    receive_.call_instead_of_resuming(on_end);
  }
  ~callback_receive() { receive_.withdraw(); }

  /// Starts a receive. Returns true if the receive completed at once, without a callback. Otherwise
  /// returns false, and `on_end` is called later.
  [[nodiscard]] bool start() noexcept { return receive_.start(false); }
  /// Returns the result, as `channel::receive` would. Call it once for each completed receive.
  [[nodiscard]] result<message> take() noexcept { return receive_.await_resume(); }

 private:
  detail::message_receive<message> receive_;
};

/// Sends one message. Destroying the object before the send completes cancels the send: the
/// callback is not called, and the peer receives no part of the message.
class callback_send : detail::pinned {
 public:
  /// `bytes` must stay valid until the send completes. `on_end` is called then, and may destroy
  /// this object.
  callback_send(channel& to, std::span<const std::byte> bytes, channel_callback on_end) noexcept
      : send_(to.send(bytes)), pending_(send_.make_pending()) {
    pending_.call_instead_of_resuming(on_end);
  }
  ~callback_send() { pending_.withdraw(); }

  /// Starts the send, and may be called only once. Returns true if the send completed at once,
  /// without a callback. Otherwise returns false, and `on_end` is called later.
  [[nodiscard]] bool start() noexcept { return pending_.start(false); }
  /// Returns the result, as `channel::send` would. Call it only after the send has completed.
  [[nodiscard]] result<void> outcome() const noexcept { return send_.await_resume(); }

 private:
  detail::message_send send_;
  detail::pending_send& pending_;
};

}  // namespace adverb
