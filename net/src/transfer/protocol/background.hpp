#pragma once

#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/runtime/task_handle.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <utility>

namespace adverb::detail::transfers {

inline task<void> run_in_node(node_id node, task<void> work) {
  promise_base* const self = co_await this_promise{};
  self->adverb_stop_state().node = node;
  co_await work;
}

/// Starts work that outlives its caller. In a simulation it is part of the caller's node.
inline task_handle start_in_background(node_id node, task<void> work) {
  return reactor::current().start(run_in_node(node, std::move(work)), [] {});
}

/// Waits until the device has let go of a connection that is ending. Stop: has no effect.
inline task<void> until_destroyed(queue_pair& connection) {
  promise_base* const self = co_await this_promise{};
  const stop_boundary unstoppable{*self, duration::max()};
  const result<void> waited = co_await connection.wait_closed();
  if (!waited) connection.abort();
}

}  // namespace adverb::detail::transfers
