#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/wakeup.hpp>
#include <adverb/runtime/internal/watch.hpp>

#include <optional>

#include "backend.hpp"

namespace adverb::detail {

/// The one descriptor on which a host's event loop sleeps in the reactor's stead.
class host_link : pinned {
 public:
  explicit host_link(backend& kernel);

  [[nodiscard]] int fd() const noexcept { return fd_; }
  void signal() const noexcept { wakeup_.signal(); }
  void clear() const noexcept { wakeup_.clear(); }

  /// Makes the descriptor readable at `deadline` or earlier.
  void signal_by(time_point deadline) noexcept;

 private:
  void on_alarm(poll_events events) noexcept;

  wakeup wakeup_;
  file_descriptor alarm_;
  int fd_ = -1;
  std::optional<time_point> alarm_time_;
  watch alarm_watch_{callback<poll_events>::to<&host_link::on_alarm>(this)};
};

}  // namespace adverb::detail
