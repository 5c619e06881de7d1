#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/waiter.hpp>

#include <cstddef>

namespace adverb {

/// A counting semaphore for the coroutines of one reactor. Waiters are served in order of arrival.
class semaphore : detail::pinned {
 public:
  class acquire_operation;

  explicit semaphore(std::size_t permits) noexcept : available_(permits) {}

  /// Takes `count` permits. Waits until they are available and all earlier callers have been
  /// served.
  /// Returns: `result<void>`.
  /// Errors: cancelled; closed, if the semaphore is destroyed. No permit is taken on error.
  acquire_operation acquire(std::size_t count = 1) noexcept;

  /// Takes `count` permits and returns true, or returns false if `acquire` would have to wait.
  [[nodiscard]] bool try_acquire(std::size_t count = 1) noexcept {
    if (!waiters_.empty() || available_ < count) return false;
    available_ -= count;
    return true;
  }

  void release(std::size_t count = 1) noexcept;
  [[nodiscard]] std::size_t available() const noexcept { return available_; }

 private:
  detail::wait_list<acquire_operation> waiters_;
  std::size_t available_;
};

class [[nodiscard]] semaphore::acquire_operation final
    : public detail::simple_wait<acquire_operation> {
 private:
  friend semaphore;
  friend simple_wait;
  static constexpr literal name = "acquire";

  acquire_operation(semaphore& owner, std::size_t count) noexcept : owner_(owner), count_(count) {}

  bool start() noexcept {
    if (owner_.try_acquire(count_)) return true;
    owner_.waiters_.push_back(*this);
    return false;
  }

  void on_stop() noexcept override {
    simple_wait::on_stop();
    owner_.release(0);  // Later waiters may need fewer permits, and so be able to proceed.
  }

  semaphore& owner_;
  std::size_t count_;
};

inline semaphore::acquire_operation semaphore::acquire(std::size_t count) noexcept {
  return {*this, count};
}

inline void semaphore::release(std::size_t count) noexcept {
  available_ += count;
  while (!waiters_.empty() && waiters_.front().count_ <= available_) {
    available_ -= waiters_.front().count_;
    waiters_.pop_front().succeed();
  }
}

}  // namespace adverb
