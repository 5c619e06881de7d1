#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstdint>

namespace adverb::detail {

class timer_queue;

/// Calls back from the reactor once, at a deadline, unless it is cancelled or destroyed first.
class timer : pinned {
 public:
  explicit timer(callback<> on_expiry) noexcept : on_expiry_(on_expiry) {}
  ~timer() {
    if (running()) cancel();
  }

  /// Replaces any earlier deadline.
  void start(time_point deadline) noexcept;
  void cancel() noexcept;
  [[nodiscard]] bool running() const noexcept { return queue_ != nullptr; }

 private:
  friend class timer_queue;

  callback<> on_expiry_;
  timer_queue* queue_ = nullptr;
  // Its place in the queue, which is set as it starts.
  time_point deadline_;
  std::uint64_t serial_;
  timer* first_child_;
  timer* next_sibling_;
  timer** link_here_;
};

/// `now() + delay`, without overflow.
[[nodiscard]] time_point deadline_after(duration delay) noexcept;

}  // namespace adverb::detail
