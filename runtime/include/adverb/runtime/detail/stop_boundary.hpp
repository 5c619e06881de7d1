#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/promise.hpp>
#include <adverb/runtime/detail/stop_state.hpp>
#include <adverb/runtime/detail/timer.hpp>

namespace adverb::detail {

/// Gives a task its own `stop_state` for as long as this object exists. Cancellation from outside
/// reaches the task only after `delay`. A timer can also cancel the task, without affecting its
/// callers. Timeouts are built on this.
class stop_boundary final : stop_listener, pinned {
 public:
  stop_boundary(promise_base& owner, duration delay)
      : owner_(owner), outer_(owner.adverb_stop_state()), delay_(delay) {
    inner_.node = outer_.node;
    owner_.use_stop_state(inner_);
    outer_.listen(*this);
    if (outer_.requested()) on_stop();
  }

  ~stop_boundary() {
    outer_.forget_listener();
    owner_.use_stop_state(outer_);
  }

  void stop_after(duration delay) { stop_at(deadline_after(delay)); }
  void stop_at(time_point deadline) {
    if (!inner_.requested()) timer_.start(deadline);
  }

  void request_stop() noexcept {
    timer_.cancel();
    inner_.request();
  }

  /// Whether the timer cancelled the task.
  [[nodiscard]] bool expired() const noexcept { return expired_; }

 private:
  void on_stop() noexcept override {
    if (delay_ > duration::zero()) return stop_after(delay_);
    request_stop();
  }

  void report(const wait_report& above) const override { inner_.report(above); }

  void expire() noexcept {
    expired_ = true;
    inner_.request();
  }

  promise_base& owner_;
  stop_state& outer_;
  stop_state inner_;
  duration delay_;
  timer timer_{callback<>::to<&stop_boundary::expire>(this)};
  bool expired_ = false;
};

}  // namespace adverb::detail
