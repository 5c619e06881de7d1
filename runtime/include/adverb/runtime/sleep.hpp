#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/saturating_duration.hpp>

#include <coroutine>
#include <utility>

namespace adverb {

namespace detail {

class [[nodiscard]] sleep_operation final : public simple_wait<sleep_operation> {
 public:
  static constexpr literal name = "sleep";

  explicit sleep_operation(duration delay) noexcept : delay_(delay) {}
  sleep_operation(sleep_operation&& other) noexcept
      : simple_wait(static_cast<simple_wait&&>(other)), delay_(other.delay_) {}

  bool start() {
    timer_.start(deadline_after(delay_));
    return false;
  }

  void on_stop() noexcept override {
    timer_.cancel();
    simple_wait::on_stop();
  }

 private:
  duration delay_;
  timer timer_{callback<>::to<&sleep_operation::succeed>(this)};
};

class [[nodiscard]] yield_operation : public std::suspend_always {
 public:
  void await_suspend(std::coroutine_handle<> coroutine) noexcept {
    place_.coroutine = coroutine;
    scheduler::current().schedule_next_turn(place_);
  }

 private:
  runnable place_;
};

}  // namespace detail

/// Waits for at least `delay`, measured from the `co_await`.
/// Returns: `result<void>`.
/// Errors: cancelled.
inline detail::sleep_operation sleep_for(saturating_duration delay) noexcept {
  return detail::sleep_operation{delay};
}

/// Suspends until the next reactor iteration, so that other coroutines, I/O and timers can run.
/// Returns: `void`.
/// Cancellation: has no effect.
inline detail::yield_operation yield() noexcept { return {}; }

}  // namespace adverb
