#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>

namespace adverb::detail {

/// The clock of a reactor that never waits: where it would sleep, it skips to its next timer.
struct virtual_time {
  time_point now;
  /// Called before each skip, for what goes on while a reactor sleeps.
  callback<> on_sleep;
  /// Called when there is nothing to do, and no timer to skip to.
  callback<> on_standstill;
};

[[nodiscard]] bool in_virtual_time() noexcept;

}  // namespace adverb::detail
