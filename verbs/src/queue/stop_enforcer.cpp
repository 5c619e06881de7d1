#include "stop_enforcer.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <chrono>

#include "core/status_errors.hpp"

namespace adverb::detail {

void stop_enforcer::stop(std::span<send_entry> chain) noexcept {
  const bool first = !sends_.any_stopping();
  if (!sends_.withdraw_or_mark(chain) && first) grace_timer_.start(deadline_after(grace_period_));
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

void stop_enforcer::check_sends() noexcept {
  native_.drain();
  if (!sends_.any_stopping()) return;
  const duration stalled = now() - sends_.last_progress();
  if (stalled < grace_period_) return grace_timer_.start(deadline_after(grace_period_ - stalled));
  note_rare_state("grace period over for a request");
  status_.abort(because(
      errc::disconnected,
      fmt::format("the connection was ended because a stopped operation made no progress for {} ms",
                  std::chrono::duration_cast<std::chrono::milliseconds>(grace_period_).count())));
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
