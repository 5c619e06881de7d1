#pragma once

#include <adverb/runtime/detail/callable.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb {

/// A set of concurrent tasks. The scope's owner, which is `with_scope` or the reactor, waits for
/// all of them to finish.
///
/// If a task throws, the other tasks are cancelled, and the owner rethrows the first exception.
class scope : detail::pinned {
 public:
  explicit scope(detail::task_group& group) noexcept : group_(group) {}

  /// Schedules `work` to start after the coroutines that are already ready to run. No part of
  /// `work` runs inside this call. If the scope has been cancelled, `work` still runs, and is
  /// cancelled from the start.
  void spawn(task<void> work) { group_.spawn(std::move(work)); }

  /// Starts the task `function(args...)`, and keeps copies of `function` and `args` until the task
  /// finishes. Use this overload for a lambda with captures, because a coroutine does not keep its
  /// lambda's captures alive.
  template <class Function, class... Args>
    requires std::invocable<Function&, Args...>
  void spawn(Function function, Args... args) {
    spawn(call(std::move(function), std::move(args)...));
  }

  /// Cancels every task of the scope, including the body of `with_scope`.
  void request_stop() noexcept { group_.request_stop(); }

 private:
  template <class Function, class... Args>
  static task<void> call(Function function, Args... args) {
    task<void> work = std::invoke(function, std::move(args)...);
    co_await work;
  }

  detail::task_group& group_;
};

namespace detail {

template <class Body, class... Args>
using scope_task_t = std::invoke_result_t<Body&, scope&, Args...>;

template <class Body, class... Args>
scope_task_t<Body, Args...> run_scope(Body body, Args... args) {
  using value = typename scope_task_t<Body, Args...>::value_type;
  std::optional<storable_t<value>> outcome;
  task_group group;
  scope children{group};
  auto stop_if_failed = [&]() noexcept {
    if constexpr (is_result<value>) {
      if (!*outcome) group.request_stop();
    }
  };
  try {
    group.spawn(store(std::invoke(body, children, std::move(args)...), outcome, stop_if_failed));
  } catch (...) {
    // A body that is not a coroutine has already run, and may have spawned tasks.
    group.fail(std::current_exception());
  }
  while (!group.empty()) co_await group.join();
  group.rethrow_if_failed();
  if constexpr (!std::is_void_v<value>) co_return std::move(*outcome);
}

}  // namespace detail

/// Runs the task `body(scope, args...)`, waits for it and for every task spawned into the scope,
/// and returns the body's result. If the body throws or returns an error, the spawned tasks are
/// cancelled first.
///
/// The body's local variables are destroyed when the body returns, which may be before the spawned
/// tasks finish. Declare anything that those tasks refer to outside the body.
///
/// If `body` is an lvalue, it is used by reference. If it is a temporary, it must be trivially
/// destructible.
template <class Body, class... Args>
auto with_scope(Body&& body, Args... args) {
  return detail::run_scope(detail::hold_callable(std::forward<Body>(body)), std::move(args)...);
}

}  // namespace adverb
