#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/waiter.hpp>

namespace adverb {

/// A flag that the coroutines of one reactor can wait for. It stays set until it is reset.
class event : detail::pinned {
 public:
  class wait_operation;

  /// Waits until the event is set.
  /// Returns: `result<void>`.
  /// Errors: cancelled; closed, if the event is destroyed during the wait.
  wait_operation wait() noexcept;

  /// Sets the event and wakes every waiting coroutine. They resume later, never inside this call.
  void set() noexcept;
  void reset() noexcept { set_ = false; }
  [[nodiscard]] bool is_set() const noexcept { return set_; }

 private:
  detail::wait_list<wait_operation> waiters_;
  bool set_ = false;
};

class [[nodiscard]] event::wait_operation final : public detail::simple_wait<wait_operation> {
 private:
  friend event;
  friend simple_wait;
  static constexpr literal name = "wait for an event";

  explicit wait_operation(event& owner) noexcept : owner_(owner) {}

  bool start() noexcept {
    if (!owner_.set_) owner_.waiters_.push_back(*this);
    return owner_.set_;
  }

  event& owner_;
};

inline event::wait_operation event::wait() noexcept { return wait_operation{*this}; }

inline void event::set() noexcept {
  set_ = true;
  waiters_.succeed_all();
}

}  // namespace adverb
