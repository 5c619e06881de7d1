#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace adverb::detail {

/// The running timers, as a binary heap. Those with one deadline fire in the order they started.
class timer_queue : pinned {
 public:
  timer_queue() = default;
  ~timer_queue();

  void add(timer& item, time_point deadline);
  void remove(timer& item) noexcept;

  [[nodiscard]] bool empty() const noexcept { return heap_.empty(); }
  [[nodiscard]] std::optional<time_point> next_deadline() const noexcept;

  /// Fires what was due by `time` when the call began, and says whether there was any.
  bool fire_due(time_point time);

 private:
  struct entry {
    time_point deadline;
    std::uint64_t serial;
    timer* item;

    [[nodiscard]] bool before(const entry& other) const noexcept {
      return deadline != other.deadline ? deadline < other.deadline : serial < other.serial;
    }
  };

  void put(std::size_t position, const entry& value) noexcept;
  void settle(std::size_t hole, entry value) noexcept;

  std::vector<entry> heap_;
  std::uint64_t next_serial_ = 0;
};

}  // namespace adverb::detail
