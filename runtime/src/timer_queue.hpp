#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <cstdint>
#include <optional>

namespace adverb::detail {

/// The running timers. Those with one deadline fire in the order they started.
///
/// It is a pairing heap whose nodes are the timers, so that starting one can't run out of memory.
class timer_queue : pinned {
 public:
  timer_queue() = default;
  ~timer_queue() { clear(); }

  void add(timer& item, time_point deadline) noexcept;
  void remove(timer& item) noexcept;
  void clear() noexcept;

  [[nodiscard]] bool empty() const noexcept { return root_ == nullptr; }
  [[nodiscard]] std::optional<time_point> next_deadline() const noexcept;

  /// Fires what was due by `time` when the call began, and says whether there was any.
  bool fire_due(time_point time);

 private:
  /// Joins two heaps, and gives the root of both.
  static timer* meld(timer* one, timer* other) noexcept;
  /// The same for a list of siblings, which must not be empty.
  static timer* meld_all(timer* first) noexcept;
  void meld_with_root(timer& heap) noexcept;

  timer* root_ = nullptr;
  std::uint64_t next_serial_ = 0;
};

}  // namespace adverb::detail
