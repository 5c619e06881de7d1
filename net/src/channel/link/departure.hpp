#pragma once

#include "channel/link/grace_timer.hpp"
#include "channel/link/progress_meter.hpp"

#include <cstdint>

namespace adverb::detail {

/// Bounds how long a reactor that is going waits for a channel to close: for this end's own bytes
/// as long as they take, and for the peer's a bounded time.
class departure final : progress_source {
 public:
  departure(progress_meter& meter, duration period, callback<> on_expiry) noexcept
      : meter_(meter), any_(meter, period, nothing_granted), grace_(*this, period, on_expiry) {
    grace_.start();
  }

 private:
  static constexpr std::uint64_t nothing_granted = 0;

  std::uint64_t read_progress() noexcept override {
    return meter_.own_progress() + any_.read_progress();
  }

  progress_meter& meter_;
  release_progress any_;
  grace_timer grace_;
};

}  // namespace adverb::detail
