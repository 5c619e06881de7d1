#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <chrono>
#include <cstdint>
#include <utility>

namespace adverb::detail {

/// Tells the owner of a buffer when to give it back: after a second with little traffic.
class quiet_timer : pinned {
 public:
  /// `traffic` is a count of bytes that only grows.
  quiet_timer(const std::uint64_t& traffic, callback<> on_quiet) noexcept
      : traffic_(traffic), on_quiet_(on_quiet) {}

  /// Calls back once, when a second has brought less than `busy_bytes`.
  void watch(std::uint64_t busy_bytes) {
    busy_bytes_ = busy_bytes;
    if (!timer_.running()) restart();
  }

  void cancel() noexcept { timer_.cancel(); }

 private:
  void restart() {
    // Rounded, so that many connections share a few wake-ups.
    const time_point deadline = now() + std::chrono::seconds{1};
    seen_ = traffic_;
    timer_.start(deadline - (deadline.time_since_epoch() % std::chrono::milliseconds{125}));
  }

  void look() { traffic_ - seen_ < busy_bytes_ ? on_quiet_() : restart(); }

  const std::uint64_t& traffic_;
  callback<> on_quiet_;
  std::uint64_t seen_ = 0;
  std::uint64_t busy_bytes_ = 0;
  timer timer_{callback<>::to<&quiet_timer::look>(this)};
};

}  // namespace adverb::detail
