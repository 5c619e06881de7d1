#pragma once

#include <adverb/runtime/detail/wait_report.hpp>

#include <coroutine>
#include <cstdint>
#include <utility>

namespace adverb::detail {

/// Identifies a node of a `simulation`.
enum class node_id : std::uint32_t { none = 0 };  // NOLINT(performance-enum-size): it is a number.

/// The operation that a chain of coroutines is suspended on, as cancellation and diagnostics see
/// it.
class stop_listener {
 public:
  /// Called on cancellation. It may schedule a coroutine, but must not resume one.
  virtual void on_stop() noexcept = 0;
  /// Adds the waiting operation to the listing for `reactor::outstanding`.
  virtual void report(const wait_report& above) const = 0;
  /// Ensures that the waiting coroutines are never resumed. The default is for a listener that only
  /// forwards to other listeners: its `report` visits them, and they are abandoned in turn.
  virtual void abandon(const wait_report& above) { report(above); }

 protected:
  ~stop_listener() = default;
};

/// The cancellation state of one chain of coroutines that await each other.
///
/// A chain waits for one operation at a time, so one listener pointer is enough, where a general
/// stop token needs a list of callbacks. Something that runs several chains, such as a scope,
/// listens to its parent's state and forwards cancellation to a separate state for each child.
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
  /// Calls the listener's `on_stop`. If requests are deeply nested, the call is postponed to bound
  /// the stack, but still happens before the outermost `request` returns.
  void notify() noexcept;

  stop_listener* listener_ = nullptr;
  stop_state* next_postponed_ = nullptr;
  bool requested_ = false;

 public:
  /// The simulation node that the chain runs in. It is stored here because tasks inherit it exactly
  /// as they inherit cancellation.
  node_id node = node_id::none;
};

/// The state used for other libraries' coroutines, which adverb cannot cancel.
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
