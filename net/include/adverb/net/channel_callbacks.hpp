#pragma once

// Sending and receiving with no coroutine, for a protocol that must go on while every task is being
// stopped. The callback runs inside the reactor, or inside another call on the channel. It must not
// throw, nor destroy or abort the channel; `channel_control::fail` is allowed.

#include <adverb/net/channel.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <span>

namespace adverb {

/// A member function and its object: `channel_callback::to<&owner::on_message>(this)`.
using channel_callback = detail::callback<>;

/// Receives one message each time that it is started. Destroying it cancels that, with no callback.
class callback_receive : detail::pinned {
 public:
  /// `on_end` may start it again.
  callback_receive(channel& from, channel_callback on_end) noexcept : receive_(from.receive()) {
    receive_.call_instead_of_resuming(on_end);
  }
  ~callback_receive() { receive_.withdraw(); }

  /// Gives true if it has ended already, and otherwise calls back when it does.
  [[nodiscard]] bool start() noexcept { return receive_.start(false); }
  /// What `channel::receive` would give. Call it once after each end.
  [[nodiscard]] result<message> take() noexcept { return receive_.await_resume(); }

 private:
  detail::message_receive<message> receive_;
};

/// Sends one message. Destroying it before its end cancels it, with no callback, and the peer then
/// receives no part of the message.
class callback_send : detail::pinned {
 public:
  /// The bytes must last until its end. `on_end` may destroy it.
  callback_send(channel& to, std::span<const std::byte> bytes, channel_callback on_end) noexcept
      : send_(to.send(bytes)), pending_(send_.make_pending()) {
    pending_.call_instead_of_resuming(on_end);
  }
  ~callback_send() { pending_.withdraw(); }

  /// Call it once. Gives true if it has ended already, and otherwise calls back when it does.
  [[nodiscard]] bool start() noexcept { return pending_.start(false); }
  /// What `channel::send` would give, once it has ended.
  [[nodiscard]] result<void> outcome() const noexcept { return send_.await_resume(); }

 private:
  detail::message_send send_;
  detail::pending_send& pending_;
};

}  // namespace adverb
