#pragma once

#include <adverb/runtime/clock.hpp>

#include <array>
#include <cstdint>

namespace adverb::detail {

/// Finds how many bytes to keep in flight: enough to fill the link, and so few that whatever queues
/// behind them waits only about a round trip. That is the measured rate times twice the shortest
/// round trip. One piece at a time is timed, as a probe.
class window_estimator {
 public:
  [[nodiscard]] std::uint64_t window() const noexcept { return window_; }
  [[nodiscard]] bool is_probing() const noexcept { return probing_; }

  /// `delivered` counts the bytes that are known to have arrived.
  void begin_probe(std::uint64_t delivered) noexcept;
  /// The rate means something only if the sender `had_more` than the window allowed.
  void end_probe(std::uint64_t delivered, bool had_more) noexcept;

 private:
  static constexpr std::uint64_t smallest = 64U << 10U;
  static constexpr std::uint64_t largest = 64U << 20U;

  std::uint64_t window_ = 2 * smallest;
  duration round_trip_ = duration::max();
  std::array<double, 8> rates_{};  ///< Of the last probes, in bytes a second.
  std::uint32_t probes_ = 0;
  time_point sent_at_;
  std::uint64_t delivered_before_ = 0;
  bool probing_ = false;
};

}  // namespace adverb::detail
