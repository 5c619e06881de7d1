#pragma once

#include <adverb/runtime/detail/callable.hpp>
#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {

/// What cancellation does to a job that a worker thread has already started.
enum class running_job : bool {
  await,
  abandon,  ///< Safe only for a job that owns everything it accesses.
};

task<result<void>> run_on_pool(std::function<void()> job, running_job on_stop);

/// Runs and then destroys `job` on the thread pool, without waiting for it. `job` must not throw.
/// Errors: out_of_resources, in which case `job` has been destroyed on the calling thread.
result<void> detach_to_pool(std::function<void()> job);

template <class Function, class... Args>
task<as_result_t<std::invoke_result_t<Function&, Args...>>> call_on_pool(Function function,
                                                                         Args... args) {
  std::optional<as_result_t<std::invoke_result_t<Function&, Args...>>> outcome;
  auto job = run_on_pool(
      [&] {
        if constexpr (std::is_void_v<std::invoke_result_t<Function&, Args...>>) {
          std::invoke(function, std::move(args)...);
          outcome.emplace();
        } else {
          outcome.emplace(std::invoke(function, std::move(args)...));
        }
      },
      running_job::await);
  const result<void> ran = co_await job;
  if (!ran) co_return ran.error();
  co_return std::move(*outcome);
}

}  // namespace detail

/// Calls `function(args...)` on the thread pool for blocking work. If `function` is an lvalue, it
/// is used by reference. If it is a temporary, it must be trivially destructible.
///
/// The process has one such pool, of up to 16 threads. Each thread starts when it is first needed,
/// and blocks all signals except faults such as SIGSEGV.
/// Returns: the function's value as a `result`. An exception from the function is rethrown.
/// Cancellation: fails with `cancelled` if the function has not started. Otherwise waits for the
/// function to return.
/// Errors: out_of_resources, if the pool has no thread and can't start one.
template <class Function, class... Args>
auto run_blocking(Function&& function, Args... args) {
  return detail::call_on_pool(detail::hold_callable(std::forward<Function>(function)),
                              std::move(args)...);
}

}  // namespace adverb
