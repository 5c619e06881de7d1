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
/// Both arguments outlive the task, which may move from `peer` and may set `outcome`.
using channel_handler = std::function<task<void>(channel& peer, result<void>& outcome)>;
task<void> store_outcome(task<result<void>> handling, result<void>& outcome);
}  // namespace detail

struct serve_options {
  /// The reactors that run the connections. A new connection goes to the reactor that has the
  /// fewest, so the handler is called from several threads at once. If this is null, connections
  /// stay on the listener's reactor. The group must outlive `serve`.
  const reactor_group* reactors = nullptr;
  /// While this many connections are open, a further peer's `connect` fails with `rejected`.
  std::size_t max_connections = 4096;
  /// How long handlers may keep running after `serve` is cancelled, before they are cancelled too.
  saturating_duration drain_period = std::chrono::seconds{5};
  /// The server's budget: the most memory that it holds for all of its peers together. It covers
  /// large messages that are arriving or being answered, and an `rpc_server`'s open calls and
  /// unsent replies. A peer that has used up its share gets backpressure. One peer at a time may
  /// exceed the budget, so the budget does not limit the size of a message.
  std::uint64_t memory_bytes = std::uint64_t{1} << 30U;
};

/// Accepts channels at one address. `channel::listen` creates it. Use it only on the thread of the
/// reactor that created it. Destroying the listener closes it, but not the channels that it
/// accepted.
class channel_listener {
 public:
  channel_listener(detail::counted_ptr<detail::listener_state> state,
                   const channel_options& options) noexcept
      : state_(std::move(state)), options_(options) {}

  /// Accepts the next peer. Skips peers that disconnect or time out during the handshake, that are
  /// not channels of this protocol version, or that don't have the same secret. A peer that is
  /// rejected for its secret is reported to the log hook.
  /// Errors: cancelled, closed, out_of_resources; device_failure, while its RDMA device is removed.
  task<result<channel>> accept();

  /// Accepts peers and runs the task `handler(channel)` for each, until `serve` is cancelled or the
  /// listener is closed. It then waits for the handlers to finish. If a handler throws, its channel
  /// is aborted and the exception is logged, while the other handlers continue. If the listener's
  /// device is removed, `serve` waits for the device to come back.
  ///
  /// An lvalue `handler` is held by reference. A temporary is copied, and must be trivially
  /// destructible.
  /// Cancellation: closes the listener, drains, and returns success. During the drain, a handler's
  /// `receive` returns the messages that have begun to arrive, and then fails with `cancelled`.
  /// Anything else that a handler awaits is cancelled only after `drain_period`.
  /// Errors: out_of_resources, if the server can't start; closed, in a child of `fork`;
  /// unsupported, if `options.reactors` is set in a simulation.
  template <class Handler>
    requires std::same_as<std::invoke_result_t<Handler&, channel>, task<void>>
  task<result<void>> serve(Handler&& handler, const serve_options& options = {}) {
    return serve_with([held = detail::hold_callable(std::forward<Handler>(handler))](
                          channel& peer, result<void>&) mutable { return held(std::move(peer)); },
                      options);
  }

  /// `serve` for a handler that returns a `result`. If it returns an error, its channel is aborted
  /// and that error is logged. Two errors of `receive` are a normal end instead: `end_of_stream`
  /// after the peer has closed the channel, and `cancelled` within the server's `drain_period`.
  ///
  /// Destroying the channel starts a graceful close, which a later error or exception can't undo.
  /// So pass the channel to the handler's subtasks by reference.
  template <class Handler>
    requires std::same_as<std::invoke_result_t<Handler&, channel>, task<result<void>>>
  task<result<void>> serve(Handler&& handler, const serve_options& options = {}) {
    return serve_with(
        [held = detail::hold_callable(std::forward<Handler>(handler))](
            channel& peer, result<void>& outcome) mutable {
          return detail::store_outcome(held(std::move(peer)), outcome);
        },
        options);
  }

  /// Frees the address at once, and rejects the peers that have not been accepted yet.
  void close() noexcept;

  /// The bound address, with the actual port number.
  [[nodiscard]] const std::string& local_address() const noexcept;

 private:
  task<result<void>> serve_with(detail::channel_handler handler, const serve_options& options);

  detail::handle<detail::listener_state> state_;
  channel_options options_;
};

}  // namespace adverb
