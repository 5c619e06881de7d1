#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/error.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <array>
#include <atomic>
#include <chrono>

namespace adverb::detail {

/// A server's way to the log hook. A shortage hits every peer, and is worth one line.
/// Any thread may use it, and it allocates nothing.
class shortage_log {
 public:
  static constexpr std::chrono::seconds quiet_period{60};

  /// Logs `failure`, unless it is `out_of_resources` and the same resource was also lacking within
  /// the last `quiet_period`.
  void report(const error& failure) noexcept;

 private:
  std::array<std::atomic<time_point>, resource_count> quiet_until_{};
};

}  // namespace adverb::detail
