#pragma once

#include <adverb/runtime/clock.hpp>

#include <array>
#include <bit>
#include <cstdint>

namespace perf {

/// Counts and times a trial's operations, and reports when the trial's time is up. The first tenth
/// of the time is a warm-up, whose latencies are not recorded.
class meter {
 public:
  /// Reading the clock takes longer than the fastest operations, so a rate test times only one
  /// operation in `timed_one_in`, which must be a power of two.
  meter(adverb::duration length, std::uint64_t timed_one_in) noexcept
      : length_(length), skip_mask_(timed_one_in - 1) {}

  void start() noexcept {
    began_ = adverb::now();
    recorded_from_ = began_ + (length_ / 10);
  }
  void stop() noexcept { took_ = adverb::now() - began_; }
  [[nodiscard]] bool running() const noexcept { return running_; }

  /// Call `begin` before each operation, and `end` after it.
  [[nodiscard]] adverb::time_point begin() noexcept {
    return (operations_++ & skip_mask_) == 0 ? adverb::now() : adverb::time_point{};
  }
  void end(adverb::time_point began) noexcept {
    if (began != adverb::time_point{}) record(began, adverb::now());
  }
  /// Combines `end` and `begin` for back-to-back operations, and reads the clock only once.
  [[nodiscard]] adverb::time_point end_and_begin(adverb::time_point began) noexcept {
    const adverb::time_point time = adverb::now();
    record(began, time);
    if (running_) ++operations_;
    return time;
  }

  /// In place of `begin` and `end`, for `count` operations that are timed as one.
  void add(std::uint64_t count, adverb::time_point began) noexcept {
    operations_ += count;
    end(began);
  }

  [[nodiscard]] std::uint64_t operations() const noexcept { return operations_; }
  [[nodiscard]] adverb::duration took() const noexcept { return took_; }
  /// Returns a latency in nanoseconds, accurate to 1%.
  [[nodiscard]] double percentile(double fraction) const noexcept;

 private:
  /// Each power of two has 64 bins.
  static constexpr unsigned fine_bits = 6;

  void record(adverb::time_point began, adverb::time_point ended) noexcept {
    running_ = ended - began_ < length_;
    if (ended < recorded_from_) return;
    const auto nanoseconds =
        static_cast<std::uint64_t>(std::chrono::nanoseconds{ended - began}.count());
    const auto shift = static_cast<unsigned>(std::bit_width(nanoseconds >> (fine_bits + 1)));
    ++bins_[(shift << fine_bits) + (nanoseconds >> shift)];
  }

  adverb::duration length_;
  std::uint64_t skip_mask_;
  adverb::time_point began_;
  adverb::time_point recorded_from_;
  adverb::duration took_{};
  std::uint64_t operations_ = 0;
  bool running_ = true;
  std::array<std::uint64_t, 64U << fine_bits> bins_{};
};

}  // namespace perf
