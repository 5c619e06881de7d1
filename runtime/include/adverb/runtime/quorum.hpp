#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

namespace adverb {

/// The outcome of `when_quorum`.
template <class Result>
struct quorum_result {
  /// Success if enough branches succeeded.
  /// Errors: no_quorum; cancelled; invalid_argument, if there are fewer branches than `needed`, in
  /// which case no branch was started.
  result<void> reached;
  /// The result of each branch, in the order given. An entry is empty if its branch has not
  /// finished.
  std::vector<std::optional<Result>> results;
};

namespace detail {

/// Counts how many of a quorum's branches have succeeded and failed.
class quorum_tally : public counted {
 public:
  quorum_tally(std::size_t needed, std::size_t branches) noexcept;

  /// Whether there are at least as many branches as the quorum needs.
  [[nodiscard]] bool is_possible() const noexcept { return needed_ <= branches_; }
  /// Waits until enough branches have succeeded, or too many have failed.
  [[nodiscard]] event::wait_operation decision() noexcept { return decided_.wait(); }
  [[nodiscard]] result<void> verdict(bool stopped) const noexcept;

  void count_success() noexcept;
  void count_failure(const error& failure) noexcept;

 private:
  std::size_t needed_;
  std::size_t branches_;
  std::size_t successes_ = 0;
  std::size_t failures_ = 0;
  std::optional<error> deciding_failure_;
  event decided_;
};

/// State that the caller and the branches share, since either may finish first.
template <class Result>
struct quorum_state final : quorum_tally {
  static_assert(is_result<Result>, "when_quorum needs work that gives a result<T>");

  quorum_state(std::size_t needed, std::size_t branches)
      : quorum_tally(needed, branches), results(branches) {}

  quorum_result<Result> conclude(bool stopped) noexcept {
    return {verdict(stopped), std::exchange(results, {})};
  }

  /// Empty once `when_quorum` has returned.
  std::vector<std::optional<Result>> results;
};

template <class Work>
using shared_quorum = counted_ptr<quorum_state<await_result_t<Work>>>;

template <awaitable Work>
task<void> run_quorum_branch(shared_quorum<Work> quorum, std::size_t index, Work work) {
  try {
    auto outcome = co_await work;
    outcome ? quorum->count_success() : quorum->count_failure(outcome.error());
    if (!quorum->results.empty()) quorum->results[index].emplace(std::move(outcome));
  } catch (...) {
    quorum->count_failure(error{errc::aborted}.with_cause("it threw an exception"));
    throw;
  }
}

template <awaitable Work>
void spawn_quorum_branches(scope& owner, const shared_quorum<Work>& quorum,
                           std::vector<Work> work) {
  for (std::size_t i = 0; quorum->is_possible() && i < work.size(); ++i) {
    owner.spawn(run_quorum_branch<Work>(quorum, i, std::move(work[i])));
  }
}

template <awaitable Work>
task<bool> stop_at_decision(scope& branches, shared_quorum<Work> quorum, std::vector<Work> work) {
  spawn_quorum_branches(branches, quorum, std::move(work));
  const result<void> decided = co_await quorum->decision();
  branches.request_stop();
  co_return !decided;
}

}  // namespace detail

/// Starts every branch, in order, and waits until `needed` of them have succeeded, or until so many
/// have failed that the quorum can't be reached. It then cancels the remaining branches and waits
/// for them to finish. A branch that succeeds despite being cancelled counts towards the quorum.
///
/// If a branch throws, the other branches are cancelled and the exception is rethrown.
template <awaitable Work>
task<quorum_result<await_result_t<Work>>> when_quorum(std::size_t needed, std::vector<Work> work) {
  const auto quorum =
      detail::make_counted<detail::quorum_state<await_result_t<Work>>>(needed, work.size());
  auto branches = with_scope(&detail::stop_at_decision<Work>, quorum, std::move(work));
  const bool stopped = co_await branches;
  co_return quorum->conclude(stopped);
}

/// Starts every branch, in order, and returns as soon as `needed` of them have succeeded or the
/// quorum can't be reached. The remaining branches keep running in the scope `rest`, and their
/// results are discarded.
///
/// All branches are tasks of `rest` from the start, so:
/// - Anything that they refer to must stay alive until `rest` has joined them.
/// - Cancelling `rest` cancels them, but cancelling only the caller does not.
/// - Their exceptions go to `rest`.
template <awaitable Work>
task<quorum_result<await_result_t<Work>>> when_quorum(std::size_t needed, std::vector<Work> work,
                                                      scope& rest) {
  const auto quorum =
      detail::make_counted<detail::quorum_state<await_result_t<Work>>>(needed, work.size());
  detail::spawn_quorum_branches(rest, quorum, std::move(work));
  const result<void> decided = co_await quorum->decision();
  co_return quorum->conclude(!decided);
}

}  // namespace adverb
