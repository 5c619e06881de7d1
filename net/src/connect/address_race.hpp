#pragma once

#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/stop.hpp>

#include <chrono>
#include <optional>
#include <span>

#include "dial.hpp"

namespace adverb::detail {

/// Tries a name's addresses in order, each as soon as the one before has failed or has been silent
/// for a moment, as RFC 8305 does. Silent attempts go on, and the first success stops the others.
template <class T>
class address_race : pinned {
 public:
  using attempt = task<result<T>> (*)(socket_address, const queue_pair_setup&);

  address_race(attempt try_one, const queue_pair_setup& setup) noexcept
      : try_one_(try_one), setup_(setup) {}

  /// There must be a candidate.
  task<result<T>> run(std::span<const socket_address> candidates) {
    winner_ = candidates.front();
    if (candidates.size() == 1) co_return co_await try_one_(winner_, setup_);
    const auto start_all = [&](scope& attempts) -> task<void> {
      for (const socket_address& candidate : candidates) {
        ended_.reset();
        attempts.spawn(try_address(candidate, attempts));
        const result<void> waited = co_await with_timeout(head_start, ended_.wait());
        if (waited == errc::cancelled) break;
      }
    };
    co_await with_scope(start_all);
    co_return std::move(*outcome_);
  }

  [[nodiscard]] const socket_address& winner() const noexcept { return winner_; }

 private:
  static constexpr std::chrono::milliseconds head_start{250};

  /// A stop must not be hidden, and neither must an address that is worth another try.
  static int weight_of(const result<T>& outcome) noexcept {
    if (outcome) return 3;
    if (outcome == errc::cancelled) return 2;
    return may_pass(outcome.error()) ? 1 : 0;
  }

  task<void> try_address(socket_address candidate, scope& attempts) {
    result<T> outcome = co_await try_one_(candidate, setup_);
    if (outcome) {
      attempts.request_stop();
    } else {
      ended_.set();
    }
    if (outcome_ && weight_of(*outcome_) >= weight_of(outcome)) co_return;
    outcome_.emplace(std::move(outcome));
    winner_ = candidate;
  }

  attempt try_one_;
  const queue_pair_setup& setup_;
  std::optional<result<T>> outcome_;
  socket_address winner_;
  event ended_;
};

}  // namespace adverb::detail
