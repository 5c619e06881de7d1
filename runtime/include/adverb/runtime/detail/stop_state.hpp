#pragma once

#include <adverb/runtime/detail/wait_report.hpp>

#include <coroutine>
#include <cstdint>
#include <utility>

namespace adverb::detail {

/// A node of a `simulation`.
enum class node_id : std::uint32_t { none = 0 };  // NOLINT(performance-enum-size): it is a number.

/// Whatever a chain of coroutines is suspended on.
class stop_listener {
 public:
  /// Must not resume a coroutine: it may only schedule one.
  virtual void on_stop() noexcept = 0;
  /// Adds what it waits for.
  virtual void report(const wait_report& above) const = 0;
  /// Sees to it that its coroutines are never resumed. One that only leads to others reports those.
  virtual void abandon(const wait_report& above) { report(above); }

 protected:
  ~stop_listener() = default;
};

/// The stop request of one chain of coroutines that await each other.
///
/// A chain waits for one thing at a time, so one pointer serves where a general stop token needs a
/// list. What runs several chains, such as a scope, listens to its parent's state and passes the
/// request on to a state per child.
class stop_state {
 public:
  [[nodiscard]] bool requested() const noexcept { return requested_; }

  void request() noexcept {
    if (!std::exchange(requested_, true) && listener_ != nullptr) notify();
  }

  void report(const wait_report& above) const {
    if (listener_ != nullptr) above.descend_to(*listener_);
  }

  void listen(stop_listener& listener) noexcept { listener_ = &listener; }
  [[nodiscard]] bool is_heard_by(const stop_listener& listener) const noexcept {
    return listener_ == &listener;
  }
  void forget_listener() noexcept { listener_ = nullptr; }

 private:
  /// Calls the listener: at once, or in a deep nest before the outermost request returns.
  void notify() noexcept;

  stop_listener* listener_ = nullptr;
  stop_state* next_postponed_ = nullptr;
  bool requested_ = false;

 public:
  /// Where the chain runs. It is kept here since it is inherited exactly as a stop request is.
  node_id node = node_id::none;
};

/// Stands in for the stop state of other libraries' coroutines, which adverb cannot stop.
extern constinit thread_local stop_state never_stopped;

template <class Promise>
stop_state& stop_state_of(std::coroutine_handle<Promise> coroutine) noexcept {
  if constexpr (requires { coroutine.promise().adverb_stop_state(); }) {
    return coroutine.promise().adverb_stop_state();
  } else {
    return never_stopped;
  }
}

}  // namespace adverb::detail
