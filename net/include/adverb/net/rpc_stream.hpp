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

/// One end of a streaming call: ordered messages in both directions, with flow control of their
/// own. A client gets it from `rpc_client::open_stream`, and a handler as its argument. It belongs
/// to the connection's reactor, where any number of coroutines may send and receive at once.
///
/// Destroying it before the handler has returned cancels the stream.
class rpc_stream {
 public:
  explicit rpc_stream(detail::counted_ptr<detail::stream_state> state) noexcept
      : state_(std::move(state)) {}

  /// Sends one message, after those that were awaited before it. Gives `result<void>`. It waits
  /// while the peer's window is full. Success means that the bytes are free again, not that the
  /// peer has them.
  /// A send that is stopped or fails ends the stream, so no later message follows a missing one.
  /// Errors: cancelled; too_large; closed, after `finish`; aborted, if the handler has returned
  /// success; whatever else ended the stream.
  detail::stream_send send(std::span<const std::byte> bytes) noexcept {
    return {state_.share(), bytes};
  }
  template <std::convertible_to<std::string_view> Text>
  detail::stream_send send(const Text& text) noexcept {
    return send(std::as_bytes(std::span{std::string_view{text}}));
  }
  /// One message from several parts. The list, too, must outlive the await.
  detail::stream_send send(std::span<const std::span<const std::byte>> parts) noexcept {
    return {state_.share(), parts};
  }

  /// Takes the next message. Gives `result<message>`.
  /// Stop: `cancelled`. Nothing is lost, and the stream lives on.
  /// Errors: end_of_stream, only if the peer finished its direction and every message has been
  /// received; otherwise whatever ended the stream. At a client, a handler's error and the loss of
  /// the connection come after the messages that had arrived.
  detail::stream_receive receive() noexcept { return detail::stream_receive{state_.share()}; }

  /// Tells the peer, after the sends that are under way, that no more messages follow. The other
  /// direction stays open. A handler's return does this too.
  void finish() noexcept;

  /// Finishes this direction, and discards what the peer sends until it is done. At a client that
  /// is when the handler has returned, so this gives the handler's outcome.
  /// Stop: `cancelled`, and the stream lives on. Errors: whatever ended the stream.
  task<result<void>> close();

  /// Ends both directions now, and asks the handler to stop. Operations at both ends fail with the
  /// code and the text of `reason`, and messages on their way may be lost.
  void abort(const error& reason) noexcept;

 private:
  detail::handle<detail::stream_state> state_;
};

}  // namespace adverb
