#pragma once

#include <adverb/runtime/detail/callable.hpp>
#include <adverb/runtime/mailbox.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {

template <class Returned>
struct awaited {
  using type = Returned;
};

template <class T>
struct awaited<task<T>> {
  using type = T;
};

/// The value of a call: the function's return type, or `T` if the function returns `task<T>`.
template <class Function, class... Args>
using call_value_t = typename awaited<std::invoke_result_t<Function&, Args...>>::type;

/// Calls a plain function or awaits a coroutine, and then calls `deliver` with the value, if there
/// is one.
template <class Deliver, class Function, class... Args>
task<void> call_and_deliver(Deliver deliver, Function function, Args... args) {
  using value = call_value_t<Function, Args...>;
  if constexpr (!std::is_same_v<value, std::invoke_result_t<Function&, Args...>>) {
    task<value> work = std::invoke(function, std::move(args)...);
    if constexpr (std::is_void_v<value>) {
      co_await work;
      deliver();
    } else {
      value outcome = co_await work;
      deliver(std::move(outcome));
    }
  } else if constexpr (std::is_void_v<value>) {
    std::invoke(function, std::move(args)...);
    deliver();
  } else {
    deliver(std::invoke(function, std::move(args)...));
  }
  co_return;
}

/// Runs and then destroys `work` on the reactor that owns `target`. `work` must not have started.
task<result<void>> run_task_on(mailbox target, task<void> work);

template <class Function, class... Args>
task<as_result_t<call_value_t<Function, Args...>>> call_on(mailbox target, Function function,
                                                           Args... args) {
  std::optional<as_result_t<call_value_t<Function, Args...>>> outcome;
  const auto keep = [&outcome](auto... value) { outcome.emplace(std::move(value)...); };
  auto call = run_task_on(std::move(target),
                          call_and_deliver(keep, std::move(function), std::move(args)...));
  const result<void> ran = co_await call;
  if (!ran) co_return ran.error();
  co_return std::move(*outcome);
}

template <class T>
task<void> report_exception(task<void> work, std::shared_ptr<std::promise<T>> promise) {
  try {
    co_await work;
  } catch (...) {
    promise->set_exception(std::current_exception());
  }
}

[[nodiscard]] error reactor_is_gone(const mailbox& target);

}  // namespace detail

/// Calls `function(args...)` on the reactor that owns the mailbox `target`. If the function returns
/// a task, that task is awaited there too. The caller resumes on its own reactor.
///
/// If `function` is an lvalue, it is used by reference. If it is a temporary, it must be trivially
/// destructible. The arguments and the value cross threads, so they must not be objects that are
/// tied to one reactor's thread, such as a connection, a `message` or an `event`.
/// Returns: the value of the function, or of its task, as a `result`. A value that is already a
/// `result` is not wrapped again. An exception from the function or its task is rethrown.
/// Cancellation: fails with `cancelled` if the caller is already cancelled. Later cancellation is
/// forwarded to the function's task; `run_on` waits for that task, and returns its value.
/// Errors: cancelled; closed, if the target reactor no longer exists; unsupported, inside a
/// `simulation`, if `target` is not the simulation's own reactor. In all three cases the function
/// was not called.
template <class Function, class... Args>
auto run_on(const mailbox& target, Function&& function, Args... args) {
  return detail::call_on(target, detail::hold_callable(std::forward<Function>(function)),
                         std::move(args)...);
}

/// Like `run_on`, but for a caller that is not a coroutine, such as a thread without a reactor.
/// `function` and `args` are moved to the target reactor.
/// Returns: a future for the value of the function, or of its task, or for the exception that
/// either throws. The value is not wrapped in a `result`.
/// Cancellation: the caller can't cancel the call.
/// Errors: the future holds an `adverb::exception` with the code `closed` if the target reactor no
/// longer exists.
template <class Function, class... Args>
std::future<detail::call_value_t<Function, Args...>> submit(const mailbox& target,
                                                            Function function, Args... args) {
  auto promise = std::make_shared<std::promise<detail::call_value_t<Function, Args...>>>();
  auto future = promise->get_future();
  const auto fulfil = [promise](auto... value) { promise->set_value(std::move(value)...); };
  task<void> work = detail::report_exception(
      detail::call_and_deliver(fulfil, std::move(function), std::move(args)...), promise);
  auto start = [promise, work = std::move(work)]() mutable {
    try {
      reactor::current().spawn(std::move(work));
    } catch (const std::bad_alloc&) {
      promise->set_exception(std::current_exception());
    }
  };
  if (!target.post(std::move(start))) {
    promise->set_exception(std::make_exception_ptr(exception{detail::reactor_is_gone(target)}));
  }
  return future;
}

}  // namespace adverb
