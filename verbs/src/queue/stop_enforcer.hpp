#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <cstdint>
#include <span>

#include "connection_status.hpp"
#include "native_queue_pair.hpp"
#include "work_queue.hpp"

namespace adverb::detail {

/// Sees to it that a stopped request ends. Verbs can't take back one that is posted, so a send gets
/// the grace period to finish, and otherwise, as for a receive, the connection is ended.
///
/// A CQE renews the grace period. So do bytes from a peer that has yet to answer a request, on a
/// device that can see them.
class stop_enforcer : pinned {
 public:
  stop_enforcer(connection_status& status, const native_queue_pair& native, send_queue& sends,
                receive_queue& receives, duration grace_period) noexcept
      : status_(status),
        native_(native),
        sends_(sends),
        receives_(receives),
        grace_period_(grace_period) {}

  void stop(std::span<send_entry> chain) noexcept;
  void stop(std::span<receive_entry> chain) noexcept;
  /// The connection has ended.
  void cancel() noexcept;

 private:
  void check_sends_within(duration limit) noexcept;
  void check_sends() noexcept;
  void check_receives() noexcept;

  connection_status& status_;
  const native_queue_pair& native_;
  send_queue& sends_;
  receive_queue& receives_;
  duration grace_period_;
  std::uint64_t bytes_heard_ = 0;  ///< As of the last check.
  time_point last_heard_;
  timer grace_timer_{callback<>::to<&stop_enforcer::check_sends>(this)};
  deferred check_receives_{callback<>::to<&stop_enforcer::check_receives>(this)};
};

}  // namespace adverb::detail
