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

/// A chain of work requests that is built once and posted many times. Create one with
/// `prepare_send`, `prepare_recv`, `prepare_read`, `prepare_write`, `prepare_fetch_add` or
/// `prepare_compare_swap` of `queue_pair`.
///
/// The request keeps any pool buffers that it refers to from returning to their pool. Destroying a
/// request that is in flight first ends its connection. A request may outlive its queue pair, and
/// must not be destroyed while a coroutine is awaiting it.
template <class WorkRequest>
class prepared_request {
  using entry = typename WorkRequest::entry_type;
  using run_operation = detail::run_operation<entry>;

 public:
  explicit prepared_request(std::unique_ptr<detail::prepared_state<entry>> state) noexcept
      : state_(std::move(state)) {}

  /// Posts the chain and waits for all of its work requests to complete.
  /// Returns: `result<work_completion>`, with the completion of the last work request or the error
  /// of the first one that failed.
  /// Buffers: the device may access them until the await returns, whatever the outcome.
  /// Cancellation: has the same effect as on the corresponding `queue_pair` operation.
  /// Errors: those of `post()` and of the corresponding `queue_pair` operations.
  run_operation execute() noexcept { return {state(), detail::run_mode::post_and_wait}; }

  /// Queues the chain to be posted with the doorbell of the current reactor iteration, and returns
  /// without waiting. The request is in flight from then on.
  /// Errors: invalid_state, if the request is already in flight; disconnected; or the error for an
  /// invalid field, as listed at `queue_pair`.
  result<void> post() noexcept { return state().post(); }

  /// Waits for the chain that `post()` posted. The result of each `post()` is returned only once.
  /// Returns: `result<work_completion>`, as `execute()` does.
  /// Cancellation: ends only the wait. The request stays in flight and keeps its buffers. Await
  /// `completion()` again to get its result.
  /// Errors: those of the corresponding `queue_pair` operations; invalid_state, if nothing was
  /// posted or another coroutine is already waiting.
  run_operation completion() noexcept { return {state(), detail::run_mode::wait}; }

  [[nodiscard]] bool in_flight() const noexcept { return state().in_flight(); }
  [[nodiscard]] std::size_t size() const noexcept { return state().entries.size(); }

  /// Returns a view of one work request. Throws `adverb::exception` if `index` is out of range.
  WorkRequest operator[](std::size_t index) const {
    if (index >= size()) detail::throw_bad_index(index, size());
    return {state(), index};
  }

  /// The number of work requests that `post()` and `execute()` post, counted from the start of the
  /// chain. It ranges from 1 to `size()`.
  [[nodiscard]] std::size_t post_count() const noexcept { return state().post_count; }
  void set_post_count(std::size_t count) { state().set_post_count(count); }

  /// Moves the work requests of `other` to the end of this chain, and sets the post count to the
  /// new size. Both requests must be from the same queue pair. A chain may be longer than the depth
  /// of its queue.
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
