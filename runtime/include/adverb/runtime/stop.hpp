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

/// `co_await stop_requested()` returns true if the current task has been cancelled. It never
/// suspends. adverb's operations check for cancellation themselves, so this is for loops that only
/// compute.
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

/// Awaits `work`, and cancels it once `limit` has passed.
///
/// `with_timeout` always waits for `work` to finish, so it can return later than `limit`.
/// Returns: the result of `work`, even if `work` succeeded after the timeout.
/// Errors: those of `work`. If the timeout cancelled `work`, `cancelled` becomes `timed_out`.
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

/// Awaits `work`, and delays its cancellation by `grace`. The delay counts from the cancellation of
/// the calling task, or from the start of `work` if that is later. Use it for clean-up that must
/// run in a cancelled task.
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
