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

/// Tasks that run side by side and are all joined by their owner: `with_scope` or the reactor.
///
/// When one throws, the others are asked to stop, and the owner rethrows the first exception.
class scope : detail::pinned {
 public:
  explicit scope(detail::task_group& group) noexcept : group_(group) {}

  /// Starts `work` after the coroutines that are ready now; nothing of it runs inside this call.
  /// In a scope that was asked to stop it still runs, with the request already made.
  void spawn(task<void> work) { group_.spawn(std::move(work)); }

  /// Starts `function(args...)`, keeping copies of both until it ends. Use this form for a lambda
  /// with captures, which a coroutine does not keep alive by itself.
  template <class Function, class... Args>
    requires std::invocable<Function&, Args...>
  void spawn(Function function, Args... args) {
    spawn(call(std::move(function), std::move(args)...));
  }

  /// Asks every task of the scope to stop, the body of `with_scope` included.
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
    // A body that is no coroutine has run already, and may have spawned children.
    group.fail(std::current_exception());
  }
  while (!group.empty()) co_await group.join();
  group.rethrow_if_failed();
  if constexpr (!std::is_void_v<value>) co_return std::move(*outcome);
}

}  // namespace detail

/// Awaits the task `body(scope, args...)`, then every task that was spawned into the scope, and
/// gives the body's result. If the body throws or returns an error, the others are stopped first.
///
/// The body's own local variables are gone by the time its children are joined: keep what children
/// refer to outside it. A named `body` is used in place; a temporary one must own nothing.
template <class Body, class... Args>
auto with_scope(Body&& body, Args... args) {
  return detail::run_scope(detail::hold_callable(std::forward<Body>(body)), std::move(args)...);
}

}  // namespace adverb
