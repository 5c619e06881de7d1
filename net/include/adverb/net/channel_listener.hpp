#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/channel_options.hpp>
#include <adverb/runtime/detail/callable.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/reactor_group.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/task.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

namespace adverb {

namespace detail {
class listener_state;
using channel_handler = std::function<task<void>(channel)>;
task<void> throw_on_failure(task<result<void>> handling);
}  // namespace detail

struct serve_options {
  /// Each connection goes to the one of these reactors that has the fewest, and the handler is
  /// called on all of them at once. Null keeps connections on the listener's reactor. The group
  /// must outlive `serve`.
  const reactor_group* reactors = nullptr;
  /// While there are this many, a further peer's `connect` fails as `rejected`.
  std::size_t max_connections = 4096;
  /// How long handlers get to finish after a stop request, before they see it.
  saturating_duration drain_period = std::chrono::seconds{5};
  /// The bytes that the server holds for all of its peers together: large messages that are
  /// arriving or being answered, and an `rpc_server`'s open calls and unsent replies. A peer that
  /// has its share gets backpressure. One message at a time may go beyond it, so it does not limit
  /// their size.
  std::uint64_t memory_bytes = std::uint64_t{1} << 30U;
};

/// Takes channels at one address; `channel::listen` makes it. It belongs to the reactor that made
/// it. Destroying it closes it; the channels that it made live on.
class channel_listener {
 public:
  channel_listener(detail::counted_ptr<detail::listener_state> state,
                   const channel_options& options) noexcept
      : state_(std::move(state)), options_(options) {}

  /// Accepts the next peer, passing over those that go away or are no channel of this version,
  /// and those that it denies for their secret, of which the log hook hears.
  /// Errors: cancelled, closed, out_of_resources.
  task<result<channel>> accept();

  /// Runs the task `handler(channel)` for each peer, until it is stopped or the listener is closed,
  /// and then waits for the handlers. A named `handler` is used in place; a temporary one must own
  /// nothing. If one throws, its channel is aborted, the log hook hears of it, and the rest go on.
  ///
  /// Stop: closes the listener and drains. A handler's `receive` gives what has begun to arrive,
  /// and then `cancelled`; all else that it awaits is stopped only after the drain period.
  /// Errors: out_of_resources, if it can't start; closed, in a child of `fork`; unsupported, for
  /// a group of reactors in a simulation. A stop gives success. If the listener's device is
  /// removed, it waits for that to come back.
  template <class Handler>
    requires std::same_as<std::invoke_result_t<Handler&, channel>, task<void>>
  task<result<void>> serve(Handler&& handler, const serve_options& options = {}) {
    return serve_with(
        detail::channel_handler{detail::hold_callable(std::forward<Handler>(handler))}, options);
  }

  /// The same for a handler that returns a `result`. An error counts as an exception does, except
  /// for `end_of_stream` and `cancelled`, which close the channel in order. Those are how a
  /// `receive` reports that the peer has closed, or that the server is draining.
  template <class Handler>
    requires std::same_as<std::invoke_result_t<Handler&, channel>, task<result<void>>>
  task<result<void>> serve(Handler&& handler, const serve_options& options = {}) {
    return serve_with(
        [held = detail::hold_callable(std::forward<Handler>(handler))](channel peer) mutable {
          return detail::throw_on_failure(held(std::move(peer)));
        },
        options);
  }

  /// Frees the address at once, and turns away the peers that have not been taken.
  void close() noexcept;

  /// The address as bound, with the real port.
  [[nodiscard]] const std::string& local_address() const noexcept;

 private:
  task<result<void>> serve_with(detail::channel_handler handler, const serve_options& options);

  detail::handle<detail::listener_state> state_;
  channel_options options_;
};

}  // namespace adverb
