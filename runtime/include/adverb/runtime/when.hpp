#pragma once

#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace adverb {

/// The result type of a branch of `when_all` or `when_any`. `void` becomes `std::monostate`.
template <awaitable Work>
using branch_result_t = detail::storable_t<await_result_t<Work>>;

/// The outcome of `when_any`.
template <class... Results>
struct race_result {
  std::size_t winner;              ///< The index of the branch that finished first.
  std::tuple<Results...> results;  ///< Every branch's result. A cancelled one may have succeeded.
};

namespace detail {

enum class stop_when : bool { never, one_ends };

template <std::size_t... Index, awaitable... Work>
task<race_result<branch_result_t<Work>...>> run_branches(stop_when rule,
                                                         std::index_sequence<Index...> /*places*/,
                                                         Work... work) {
  std::tuple<std::optional<branch_result_t<Work>>...> outcomes;
  std::optional<std::size_t> winner;
  task_group group;
  const auto on_end_of = [&](std::size_t index) {
    return [&, index]() noexcept {
      if (!winner) winner = index;
      if (rule == stop_when::one_ends) group.request_stop();
    };
  };
  try {
    (group.spawn(store(std::move(work), std::get<Index>(outcomes), on_end_of(Index))), ...);
  } catch (...) {
    // The branches that were already spawned must still be joined.
    group.fail(std::current_exception());
  }
  co_await group.join();
  co_return race_result<branch_result_t<Work>...>{winner.value_or(0),
                                                  {std::move(*std::get<Index>(outcomes))...}};
}

}  // namespace detail

/// Runs the branches concurrently, starting them in order, and returns all their results as a
/// tuple. If a branch throws, the other branches are cancelled, and the exception is rethrown once
/// they have finished.
template <awaitable... Work>
task<std::tuple<branch_result_t<Work>...>> when_all(Work... work) {
  auto branches = detail::run_branches(detail::stop_when::never, std::index_sequence_for<Work...>{},
                                       std::move(work)...);
  auto outcome = co_await branches;
  co_return std::move(outcome.results);
}

/// `when_all` for any number of branches of one type. Returns their results in the order given.
template <awaitable Work>
task<std::vector<branch_result_t<Work>>> when_all(std::vector<Work> work) {
  std::vector<std::optional<branch_result_t<Work>>> outcomes(work.size());
  detail::task_group group;
  try {
    for (std::size_t i = 0; i < work.size(); ++i) {
      group.spawn(detail::store(std::move(work[i]), outcomes[i], []() noexcept {}));
    }
  } catch (...) {
    // The branches that were already spawned must still be joined.
    group.fail(std::current_exception());
  }
  co_await group.join();
  std::vector<branch_result_t<Work>> results;
  results.reserve(outcomes.size());
  for (auto& outcome : outcomes) results.push_back(std::move(*outcome));
  co_return results;
}

/// Runs the branches concurrently, starting them in order. When the first one finishes, cancels the
/// others and waits for them to finish.
template <awaitable... Work>
  requires(sizeof...(Work) > 0)
task<race_result<branch_result_t<Work>...>> when_any(Work... work) {
  return detail::run_branches(detail::stop_when::one_ends, std::index_sequence_for<Work...>{},
                              std::move(work)...);
}

}  // namespace adverb
