#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/stop_state.hpp>
#include <adverb/runtime/result.hpp>

#include <coroutine>
#include <memory>
#include <optional>

namespace adverb::detail {

/// Holds one suspended coroutine, and resumes it exactly once. Derive from `waiter` instead, unless
/// every instruction counts: this class has a trivial destructor, so its owner must call
/// `expect_idle` before destroying it.
class basic_waiter : public stop_listener {
 public:
  basic_waiter& operator=(basic_waiter&&) = delete;

  void expect_idle() const noexcept {
    expects(!place_.coroutine, "an operation must stay where it is while a coroutine awaits it");
  }

  void abandon(const wait_report& /*above*/) override { place_.coroutine = std::noop_coroutine(); }

  /// Schedules the coroutine. Cancellation after this call no longer affects the operation.
  [[gnu::always_inline]] void wake() noexcept {
    stop_->forget_listener();
    scheduler::running().schedule(place_);
  }

  /// Like `wake`, but adds the coroutine to a batch.
  [[gnu::always_inline]] void wake_into(scheduler::batch& ready) noexcept {
    stop_->forget_listener();
    ready.add(place_);
  }

 protected:
  basic_waiter() noexcept {}  // NOLINT(modernize-use-equals-default): the union would delete that.
  basic_waiter(basic_waiter&& other) noexcept { other.expect_idle(); }
  ~basic_waiter() = default;

  /// `await_suspend` returns one of these two: `suspend` to wait for `wake()`, or `proceed` if the
  /// result is already available.
  template <class Promise>
  bool suspend(std::coroutine_handle<Promise> coroutine, stop_state& stop,
               std::source_location where, const scheduler& here = scheduler::current()) noexcept {
    std::construct_at(&where_, where);
    site_ = await_site_of(coroutine);
    since_ = here.recent_time.time_since_epoch();
    place_.coroutine = coroutine;
    stop_ = &stop;
    stop.listen(*this);
    return true;
  }
  bool proceed(std::coroutine_handle<> coroutine) noexcept {
    return yield_if_due(place_, coroutine);
  }

  /// Call this instead of `wake` when another waiter has taken over the coroutine.
  void hand_over() noexcept {
    if (stop_->is_heard_by(*this)) stop_->forget_listener();
    place_.coroutine = {};
  }

  [[nodiscard]] wait_report within(const wait_report& above) const {
    return above.within(where_, site_);
  }
  void report_as(activity own, const wait_report& above) const {
    within(above).add(own, time_point{since_});
  }

 private:
  runnable place_;
  // These are uninitialized until `suspend`.
  duration since_;
  stop_state* stop_;
  union {
    std::source_location where_;  // NOLINT(readability-identifier-naming): it is private.
  };
  const await_site* site_;
};

class waiter : public basic_waiter {
 protected:
  waiter() = default;
  waiter(waiter&&) noexcept = default;
  ~waiter() { expect_idle(); }
};

/// The base of awaiters that cancellation ends immediately, with no side effects.
///
/// `Derived::start()` returns true if the outcome is already known. Otherwise it arranges for a
/// later call of `succeed()` or `fail()`, usually by adding the awaiter to a list.
template <class Derived>
class simple_wait : public waiter, public list_node {
 public:
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine,
                     std::source_location where = std::source_location::current()) {
    stop_state& stop = stop_state_of(coroutine);
    failure_.reset();
    if (stop.requested()) return refuse(errc::cancelled) && proceed(coroutine);
    return static_cast<Derived&>(*this).start() ? proceed(coroutine)
                                                : suspend(coroutine, stop, where);
  }

  result<void> await_resume() const noexcept {
    if (failure_) return error{*failure_, Derived::name};
    return {};
  }

  void succeed() noexcept {
    unlink();
    wake();
  }

  void fail(errc reason) noexcept {
    failure_ = reason;
    succeed();
  }

  void on_stop() noexcept override { fail(errc::cancelled); }
  void report(const wait_report& above) const override { report_as({Derived::name}, above); }

 protected:
  /// `start()` returns `refuse(reason)` to fail immediately.
  bool refuse(errc reason) noexcept {
    failure_ = reason;
    return true;
  }

 private:
  friend Derived;
  simple_wait() = default;
  simple_wait(simple_wait&&) noexcept = default;
  ~simple_wait() = default;

  std::optional<errc> failure_;
};

/// The coroutines that wait for the same thing, oldest first. Destroying the list makes them fail
/// with `closed`.
template <class Wait>
class wait_list : public intrusive_list<Wait> {
 public:
  ~wait_list() { fail_all(errc::closed); }

  void succeed_all() noexcept {
    while (!this->empty()) this->pop_front().succeed();
  }

  void fail_all(errc reason) noexcept {
    while (!this->empty()) this->pop_front().fail(reason);
  }
};

}  // namespace adverb::detail
