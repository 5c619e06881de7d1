#pragma once

#include <adverb/runtime/reactor.hpp>

#include <algorithm>

namespace adverb::detail {

/// Decides how long an idle reactor spins before it sleeps.
///
/// A spin that finds nothing only delays whoever shares the core, so after each such spin the
/// adaptive policy sleeps at once for twice as many waits, and one that finds work starts afresh.
class spin_policy {
 public:
  explicit spin_policy(reactor_options options) noexcept : options_(options) {}

  [[nodiscard]] duration next_spin() noexcept {
    if (options_.wait == wait_policy::busy) return duration::max();
    if (options_.wait == wait_policy::sleep) return duration::zero();
    if (skips_left_ == 0) return options_.spin_limit;
    --skips_left_;
    return duration::zero();
  }

  void found_work() noexcept { skips_after_miss_ = 0; }

  void found_nothing() noexcept {
    skips_left_ = skips_after_miss_;
    skips_after_miss_ = std::min((2 * skips_after_miss_) + 1, most_skips);
  }

 private:
  /// So spinning in vain adds at most 0.4 µs to the average wait, at the default limit.
  static constexpr int most_skips = 511;

  reactor_options options_;
  int skips_left_ = 0;
  int skips_after_miss_ = 0;
};

}  // namespace adverb::detail
