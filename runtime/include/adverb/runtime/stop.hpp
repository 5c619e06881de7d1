#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/task.hpp>

#include <chrono>
#include <concepts>
#include <coroutine>
#include <type_traits>
#include <utility>

namespace adverb {

/// `co_await stop_requested()` says, without suspending, whether this task was asked to stop.
/// Operations notice that by themselves; this is for loops that compute.
class [[nodiscard]] stop_requested {
 public:
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine) noexcept {
    requested_ = detail::stop_state_of(coroutine).requested();
    return false;
  }

  [[nodiscard]] bool await_resume() const noexcept { return requested_; }

 private:
  bool requested_ = false;
};

/// Awaits `work`, and asks it to stop once `limit` has passed.
///
/// It always waits for `work` to end, so it can return late, and a result that arrives in spite of
/// the stop is returned. If the limit is what cancelled `work`, the error becomes `timed_out`.
template <awaitable Work>
task<await_result_t<Work>> with_timeout(duration limit, Work work) {
  static_assert(detail::is_result<await_result_t<Work>>,
                "with_timeout needs work that gives a result<T>: only that can tell finishing from "
                "being stopped. To bound other work, use when_any with sleep_for.");
  detail::promise_base* const self = co_await detail::this_promise{};
  detail::stop_boundary boundary{*self, duration::zero()};
  boundary.stop_after(limit);
  auto outcome = co_await work;
  if (boundary.expired() && outcome == errc::cancelled) {
    co_return outcome.error().with_code(errc::timed_out);
  }
  co_return outcome;
}

template <awaitable Work, class Rep, class Period>
  requires std::convertible_to<std::chrono::duration<Rep, Period>, duration>
task<await_result_t<Work>> with_timeout(std::chrono::duration<Rep, Period> limit, Work work) {
  return adverb::with_timeout<Work>(duration{saturating_duration{limit}}, std::move(work));
}

/// Awaits `work`, which sees a stop request only `grace` after it was made, or after the start of
/// `work` if that is later. For clean-up that must run in a task that is being stopped.
template <awaitable Work>
task<await_result_t<Work>> shield(duration grace, Work work) {
  detail::promise_base* const self = co_await detail::this_promise{};
  detail::stop_boundary boundary{*self, grace};
  co_return co_await work;
}

template <awaitable Work, class Rep, class Period>
  requires std::convertible_to<std::chrono::duration<Rep, Period>, duration>
task<await_result_t<Work>> shield(std::chrono::duration<Rep, Period> grace, Work work) {
  return adverb::shield<Work>(duration{saturating_duration{grace}}, std::move(work));
}

}  // namespace adverb
