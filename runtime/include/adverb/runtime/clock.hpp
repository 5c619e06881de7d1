#pragma once

#include <chrono>

namespace adverb {

using duration = std::chrono::steady_clock::duration;
using time_point = std::chrono::steady_clock::time_point;

/// The time by which this thread's reactor runs its timers; without one, the steady clock's.
[[nodiscard]] time_point now() noexcept;

}  // namespace adverb
