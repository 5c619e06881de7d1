#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstdint>

namespace adverb::detail {

class timer_queue;

/// A one-shot timer. The reactor calls `on_expiry` at the deadline, unless the timer is cancelled
/// or destroyed first.
class timer : pinned {
 public:
  explicit timer(callback<> on_expiry) noexcept : on_expiry_(on_expiry) {}
  ~timer() {
    if (running()) cancel();
  }

  /// Starts the timer, replacing any earlier deadline.
  void start(time_point deadline) noexcept;
  void cancel() noexcept;
  [[nodiscard]] bool running() const noexcept { return queue_ != nullptr; }

 private:
  friend class timer_queue;

  callback<> on_expiry_;
  timer_queue* queue_ = nullptr;
  // The timer's position in `timer_queue`. These are uninitialized until `start`.
  time_point deadline_;
  std::uint64_t serial_;
  timer* first_child_;
  timer* next_sibling_;
  timer** link_here_;
};

/// `now() + delay`, without overflow.
[[nodiscard]] time_point deadline_after(duration delay) noexcept;

}  // namespace adverb::detail
