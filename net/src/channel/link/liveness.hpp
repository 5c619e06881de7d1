#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "packet_outbox.hpp"
#include "progress_meter.hpp"

namespace adverb::detail {

/// Sends heartbeats, and notices a peer from which nothing comes. A NIC acknowledges packets for a
/// process that hangs, so only what the peer's reactor sends shows that it lives.
///
/// It counts ticks and not time. That spares each packet a look at the clock, and a pause of this
/// process is not held against the peer.
class liveness : pinned {
 public:
  liveness(packet_outbox& outbox, progress_meter& meter, callback<> on_silence) noexcept
      : outbox_(outbox), meter_(meter), on_silence_(on_silence) {}

  /// An end can't make its peer beat faster than for a limit of this, unless the peer's own is
  /// lower.
  static constexpr std::chrono::milliseconds shortest_imposed_limit{100};

  /// What `limit` comes to, with a peer whose own is `other`.
  static duration limit_beside(duration limit, duration other) noexcept {
    return std::max(limit, std::min<duration>(other, shortest_imposed_limit));
  }

  void start(duration own_limit, duration peer_limit) noexcept {
    limit_ = own_limit = limit_beside(own_limit, peer_limit);
    interval_ = std::min(own_limit, limit_beside(peer_limit, own_limit)) / ticks_per_limit;
    answer_interval_ = peer_limit / ticks_per_limit;
    // The silence began at some time in the tick before the first silent one.
    allowed_silence_ = own_limit / interval_ - 1;
    // Many idle channels then share a few wake-ups, and still don't all beat in one turn.
    constexpr int phases = 16;
    next_tick_ = now() + interval_;
    next_tick_ -= next_tick_.time_since_epoch() % (interval_ / phases);
    timer_.start(next_tick_);
  }

  void stop() noexcept { timer_.cancel(); }
  [[nodiscard]] duration limit() const noexcept { return limit_; }

  /// For each packet of a peer that knows of no such floor, and whose limit is below it. That peer
  /// gets the heartbeats that it needs only in return for packets of its own.
  void answer() noexcept {
    if (now() < next_answer_) return;
    next_answer_ = now() + answer_interval_;
    outbox_.send_heartbeat();
  }
  /// From now on heartbeats are not enough, since the peer owes an answer.
  void demand_progress() noexcept {
    demands_progress_ = true;
    last_sign_ = meter_.read_progress();
    silent_ticks_ = -1;
  }

 private:
  static constexpr int ticks_per_limit = 10;

  void tick() noexcept {
    const std::uint64_t sign = demands_progress_ ? meter_.read_progress() : meter_.heard();
    if (std::exchange(last_sign_, sign) != sign) silent_ticks_ = -1;
    if (++silent_ticks_ >= allowed_silence_) return on_silence_();
    // The heartbeat is activity too, so an idle channel has one at every second tick.
    if (!outbox_.take_activity()) outbox_.send_heartbeat();
    next_tick_ = std::max(next_tick_ + interval_, now() + interval_ / 2);
    timer_.start(next_tick_);
  }

  packet_outbox& outbox_;
  progress_meter& meter_;
  callback<> on_silence_;
  duration limit_{};
  duration interval_{};
  duration answer_interval_{};
  time_point next_answer_;
  time_point next_tick_;
  std::int64_t allowed_silence_ = 0;
  std::int64_t silent_ticks_ = -1;
  std::uint64_t last_sign_ = 0;
  bool demands_progress_ = false;
  timer timer_{callback<>::to<&liveness::tick>(this)};
};

}  // namespace adverb::detail
