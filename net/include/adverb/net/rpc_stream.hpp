#pragma once

#include <adverb/net/detail/stream_operations.hpp>
#include <adverb/net/message.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

namespace adverb {

/// One end of a streaming call: ordered messages in both directions, with flow control for each
/// stream. A client gets it from `rpc_client::open_stream`, and a handler gets it as an argument.
/// Use it only on the thread of the connection's reactor. There, any number of coroutines may send
/// and receive at once.
///
/// Destroying a stream before its handler has returned cancels the stream.
class rpc_stream {
 public:
  explicit rpc_stream(detail::counted_ptr<detail::stream_state> state) noexcept
      : state_(std::move(state)) {}

  /// Sends one message. Messages go out in the order in which their sends were awaited. A send
  /// waits while the peer's window is full (backpressure).
  /// Returns: `result<void>`. Success means that `bytes` may be reused, not that the peer has the
  /// message.
  /// Cancellation: a send that is cancelled ends the stream, as does one that fails. So the peer
  /// never receives a message that follows a missing one.
  /// Errors: cancelled; too_large; closed, after `finish`; aborted, if the handler has already
  /// returned success; any other error that ended the stream.
  detail::stream_send send(std::span<const std::byte> bytes) noexcept {
    return {state_.share(), bytes};
  }
  /// Sends `text` as one message, like `send(bytes)`.
  /// Returns: `result<void>`.
  template <std::convertible_to<std::string_view> Text>
  detail::stream_send send(const Text& text) noexcept {
    return send(std::as_bytes(std::span{std::string_view{text}}));
  }
  /// Sends the concatenation of `parts` as one message, like `send(bytes)`.
  /// Returns: `result<void>`.
  /// Buffers: both the parts and the list of them must outlive the await.
  detail::stream_send send(std::span<const std::span<const std::byte>> parts) noexcept {
    return {state_.share(), parts};
  }

  /// Receives the next message.
  /// Returns: `result<message>`.
  /// Cancellation: fails with `cancelled`. No message is lost, and the stream stays open.
  /// Errors: end_of_stream, only if the peer has finished sending and every message has been
  /// received; otherwise the error that ended the stream. A client receives the messages that had
  /// already arrived before it gets a handler's error or the loss of the connection.
  detail::stream_receive receive() noexcept { return detail::stream_receive{state_.share()}; }

  /// Half-closes the stream: once the sends in progress are done, tells the peer that no more
  /// messages follow. This end can still receive. Returning from a handler does the same.
  void finish() noexcept;

  /// Calls `finish`, and then discards the peer's messages until the peer has finished too. At a
  /// client this waits for the handler to return, and returns the handler's result.
  /// Cancellation: fails with `cancelled`, and does not end the stream.
  /// Errors: the error that ended the stream.
  task<result<void>> close();

  /// Ends both directions at once, and cancels the handler. Operations at both ends fail with the
  /// code and the text of `reason`, and messages in flight may be lost.
  void abort(const error& reason) noexcept;

 private:
  detail::handle<detail::stream_state> state_;
};

}  // namespace adverb
