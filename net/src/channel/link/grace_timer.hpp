#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace adverb::detail {

class progress_source {
 public:
  /// A number that changes whenever there has been progress since the last call.
  [[nodiscard]] virtual std::uint64_t read_progress() noexcept = 0;

 protected:
  ~progress_source() = default;
};

/// Calls back once a whole period has passed without progress.
class grace_timer : pinned {
 public:
  grace_timer(progress_source& source, duration period, callback<> on_expiry) noexcept
      : source_(source), period_(period), on_expiry_(on_expiry) {}

  void start() {
    progress_ = source_.read_progress();
    renewed_ = now();
    look_within(period_);
  }

  void cancel() noexcept { timer_.cancel(); }

 private:
  /// Progress is dated by the look that sees it, so a stall is noticed up to one interval late.
  void look_within(duration limit) {
    constexpr int looks_per_period = 16;
    const auto interval =
        std::max<duration>(period_ / looks_per_period, std::chrono::milliseconds{1});
    timer_.start(deadline_after(std::min(limit, interval)));
  }

  void look() {
    const std::uint64_t progress = source_.read_progress();
    const time_point time = now();
    if (std::exchange(progress_, progress) != progress) renewed_ = time;
    if (time - renewed_ >= period_) return on_expiry_();
    look_within(period_ - (time - renewed_));
  }

  progress_source& source_;
  duration period_;
  callback<> on_expiry_;
  std::uint64_t progress_ = 0;
  time_point renewed_;
  timer timer_{callback<>::to<&grace_timer::look>(this)};
};

}  // namespace adverb::detail
