#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/prepared_state.hpp>
#include <adverb/verbs/detail/run_operation.hpp>
#include <adverb/verbs/work_request.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace adverb {

/// A chain of work requests that is laid out once and run many times. `queue_pair::prepare_send`
/// and its kin make one.
///
/// It holds the pool buffers that it names. Destroying it in flight ends its connection first; it
/// may outlive its queue pair, but not an await on it.
template <class WorkRequest>
class prepared_request {
  using entry = typename WorkRequest::entry_type;
  using run_operation = detail::run_operation<entry>;

 public:
  explicit prepared_request(std::unique_ptr<detail::prepared_state<entry>> state) noexcept
      : state_(std::move(state)) {}

  /// Posts the chain and waits for all of it. Gives `result<work_completion>`: the last work
  /// request's completion, or the first failure. Buffers and stop: as for the same operations on
  /// the queue pair.
  /// Errors: those of `post()` and of the operations.
  run_operation execute() noexcept { return {state(), detail::run_mode::post_and_wait}; }

  /// Queues the chain for this turn's doorbell, and leaves it in flight.
  /// Errors: invalid_state, if it is in flight already; whatever is wrong with its fields;
  /// disconnected.
  result<void> post() noexcept { return state().post(); }

  /// Waits for what `post()` began, and gives what `execute()` would, once for each post.
  /// Stop: only the wait ends. The request stays in flight and keeps its buffers, and waiting
  /// again gets its result.
  /// Errors: also invalid_state, if nothing was posted or another coroutine is waiting.
  run_operation completion() noexcept { return {state(), detail::run_mode::wait}; }

  [[nodiscard]] bool in_flight() const noexcept { return state().in_flight(); }
  [[nodiscard]] std::size_t size() const noexcept { return state().entries.size(); }

  /// Throws `adverb::exception` for an index out of range.
  WorkRequest operator[](std::size_t index) const {
    if (index >= size()) detail::throw_bad_index(index, size());
    return {state(), index};
  }

  /// How many work requests, from the first on, a run posts: from 1 to `size()`.
  [[nodiscard]] std::size_t post_count() const noexcept { return state().post_count; }
  void set_post_count(std::size_t count) { state().set_post_count(count); }

  /// Moves the work requests of `other`, which must be of the same queue pair, to the end of this
  /// chain, and sets the post count to the new size. A chain may be longer than its queue is deep.
  void append(prepared_request&& other) {
    state().append(other.state());
    other.state_.reset();
  }

 private:
  [[nodiscard]] detail::prepared_state<entry>& state() const noexcept {
    detail::expects(state_ != nullptr, "a request that was moved from must not be used");
    return *state_;
  }

  std::unique_ptr<detail::prepared_state<entry>> state_;
};

using send_request = prepared_request<send_work_request>;
using receive_request = prepared_request<receive_work_request>;

}  // namespace adverb
