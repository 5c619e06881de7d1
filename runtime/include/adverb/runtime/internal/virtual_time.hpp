#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>

#include <random>

namespace adverb::detail {

/// The clock of a reactor that never waits: where it would sleep, it skips to its next timer.
struct virtual_time {
  time_point now;
  /// Called before each skip, for what goes on while a reactor sleeps.
  callback<> on_sleep;
  /// Called when there is nothing to do, and no timer to skip to.
  callback<> on_standstill;
  /// For pauses that are to be random, and yet the same for the same seed.
  std::minstd_rand jitter;
};

/// Null for a reactor on the real clock.
[[nodiscard]] virtual_time* this_thread_virtual_time() noexcept;
[[nodiscard]] inline bool in_virtual_time() noexcept {
  return this_thread_virtual_time() != nullptr;
}

}  // namespace adverb::detail
