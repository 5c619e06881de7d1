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

/// What a function gives: its return value, or that of the task that it returns.
template <class Function, class... Args>
using call_value_t = typename awaited<std::invoke_result_t<Function&, Args...>>::type;

/// Calls a plain function or a coroutine, and hands `deliver` its value, if it has one.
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

/// Runs and destroys `work`, which has not started, on the reactor behind `target`.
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

/// Calls `function(args...)` on another reactor, awaits the task that it returns, if it does, and
/// gives its value as a `result`, or rethrows its exception. The caller resumes on its own reactor.
///
/// A named `function` is used in place; a temporary one must own nothing. Neither the arguments nor
/// the value may be things that belong to one reactor.
/// In a `simulation` it fails as `unsupported`.
/// Stop: is passed on to the task, which is waited for.
/// Errors, on which nothing ran: cancelled; closed, if that reactor is gone.
template <class Function, class... Args>
auto run_on(const mailbox& target, Function&& function, Args... args) {
  return detail::call_on(target, detail::hold_callable(std::forward<Function>(function)),
                         std::move(args)...);
}

/// The same for a thread that has no reactor: `function` and `args` are moved to that reactor, and
/// the future gets the value or the exception, which is `closed` if that reactor is gone.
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
