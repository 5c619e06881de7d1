#pragma once

#include <chrono>

namespace adverb {

using duration = std::chrono::steady_clock::duration;
using time_point = std::chrono::steady_clock::time_point;

/// Returns the current time on the clock that this thread's reactor uses for timers. That is
/// `std::chrono::steady_clock`, except in a simulation. A thread without a reactor also gets the
/// steady clock's time.
[[nodiscard]] time_point now() noexcept;

}  // namespace adverb
