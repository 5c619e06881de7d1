#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/error.hpp>

#include <chrono>

namespace adverb::detail {

/// Pauses between tries, which double from 10 ms to 1 s. Each is shortened by up to half at random,
/// so that clients that lost their server together do not all come back together.
class backoff {
 public:
  static constexpr duration longest_pause = std::chrono::seconds{1};

  [[nodiscard]] duration next_pause() noexcept;

 private:
  duration pause_ = std::chrono::milliseconds{10};
};

/// Whether a later try to connect may succeed without anybody's doing anything about it.
[[nodiscard]] bool may_pass(const error& failure) noexcept;

}  // namespace adverb::detail
