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

/// What a stop request does to a job that a pool thread has begun.
enum class running_job : bool {
  await,
  abandon,  ///< Only for a job that owns all that it touches.
};

task<result<void>> run_on_pool(std::function<void()> job, running_job on_stop);

/// Runs and destroys `job` on the pool, with nobody waiting. It must not throw.
/// Errors: out_of_resources, having destroyed `job` on this thread.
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

/// Calls `function(args...)` on the pool for blocking work, and gives its value as a `result`, or
/// rethrows its exception. A named `function` is used in place; a temporary one must own nothing.
///
/// The pool has up to 16 threads for the process, each started when it is first needed. They take
/// no signals.
/// Stop: `cancelled` if the call has not begun; otherwise it is waited for.
/// Errors: out_of_resources, if the pool has no thread and can start none.
template <class Function, class... Args>
auto run_blocking(Function&& function, Args... args) {
  return detail::call_on_pool(detail::hold_callable(std::forward<Function>(function)),
                              std::move(args)...);
}

}  // namespace adverb
