#include "window_estimator.hpp"

#include <algorithm>
#include <chrono>

namespace adverb::detail {

void window_estimator::begin_probe(std::uint64_t delivered) noexcept {
  probing_ = true;
  sent_at_ = now();
  delivered_before_ = delivered;
}

void window_estimator::end_probe(std::uint64_t delivered, bool had_more) noexcept {
  probing_ = false;
  const duration latency = std::max(now() - sent_at_, duration{1});
  // So little is in flight at the smallest window that a longer round trip is the path's own.
  round_trip_ = window_ == smallest ? latency : std::min(round_trip_, latency);
  if (!had_more) return;
  // It covers the time between turns at both ends, which on a short link is most of the wait.
  constexpr std::chrono::microseconds slack{250};
  const std::chrono::duration<double> goal = (2 * round_trip_) + slack;
  // A queue in the other direction delays some probes, so the best of the last few counts. Only a
  // delay far past the goal shows that the link has become slower.
  if (latency > 4 * goal) rates_ = {};
  rates_[probes_++ % rates_.size()] = static_cast<double>(delivered - delivered_before_) /
                                      std::chrono::duration<double>{latency}.count();
  const auto target = static_cast<std::uint64_t>(std::ranges::max(rates_) * goal.count());
  window_ = latency <= goal ? std::clamp(target, window_, 4 * window_)
                            : std::clamp(target, window_ / 2, window_);
  window_ = std::clamp(window_, smallest, largest);
}

}  // namespace adverb::detail
