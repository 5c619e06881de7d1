#include "stop_enforcer.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>

#include "core/status_errors.hpp"

namespace adverb::detail {

void stop_enforcer::stop(std::span<send_entry> chain) noexcept {
  const bool first = !sends_.any_stopping();
  if (sends_.withdraw_or_mark(chain) || !first) return;
  bytes_heard_ = native_.progress().bytes_heard;
  last_heard_ = now();
  check_sends_within(grace_period_);
}

void stop_enforcer::stop(std::span<receive_entry> chain) noexcept {
  // Not at once: the same stop request may be on its way to this connection's other operations,
  // and those must end as cancelled too.
  if (!receives_.withdraw_or_mark(chain)) check_receives_.request();
}

void stop_enforcer::cancel() noexcept {
  grace_timer_.cancel();
  check_receives_.cancel();
}

/// Bytes are dated by the check that sees them, so a silence is noticed up to one interval late.
void stop_enforcer::check_sends_within(duration limit) noexcept {
  constexpr int checks_per_period = 16;
  const auto interval =
      std::max<duration>(grace_period_ / checks_per_period, std::chrono::milliseconds{1});
  grace_timer_.start(deadline_after(std::min(limit, interval)));
}

void stop_enforcer::check_sends() noexcept {
  native_.drain();
  if (!sends_.any_stopping()) return;
  const link_progress link = native_.progress();
  // A peer that only ever talks of other things must not hold a stop off for ever.
  using seconds = std::chrono::duration<double>;
  const seconds allowed = (seconds{grace_period_} * periods_of_any_traffic) +
                          seconds{sends_.oldest_length() / least_bytes_per_second};
  if (link.awaits_peer && link.bytes_heard != bytes_heard_ &&
      now() - sends_.last_progress() < allowed) {
    last_heard_ = now();
  }
  bytes_heard_ = link.bytes_heard;
  const duration stalled = now() - std::max(sends_.last_progress(), last_heard_);
  if (stalled < grace_period_) return check_sends_within(grace_period_ - stalled);
  note_rare_state("grace period over for a request");
  status_.abort(error{errc::disconnected}.with_cause(
      "the connection was ended because a stopped operation made no progress for {} ms",
      std::chrono::duration_cast<std::chrono::milliseconds>(grace_period_).count()));
}

void stop_enforcer::check_receives() noexcept {
  // A message that has arrived beats the stop request, and saves the connection.
  native_.drain();
  if (status_.is_ending() || !receives_.any_stopping()) return;
  status_.abort(because(errc::disconnected,
                        "the connection was ended to take back a posted receive",
                        "to keep it, post() a prepared receive and await its completion()"));
}

}  // namespace adverb::detail
