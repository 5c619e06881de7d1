#pragma once

#include <string_view>

#include "trial.hpp"

namespace adverb::test {

/// The sizes and time limits of a trial on `links::slow`, and the judge of its operations. Nothing
/// is wrong with the link, so an operation may fail only by its own timeout.
class slow_link : adverb::detail::pinned {
 public:
  static constexpr std::size_t largest = 2 * mib;
  static constexpr duration no_timeout = duration::max();

  explicit slow_link(trial& run) noexcept;

  [[nodiscard]] trial& run() const noexcept { return run_; }
  [[nodiscard]] duration round_trip() const noexcept { return 2 * run_.fabric().longest_delay; }
  /// How long `bytes` occupy the link.
  [[nodiscard]] duration time_of(std::uint64_t bytes) const noexcept;
  /// For liveness, grace and draining: many round trips, but mostly less than a large transfer.
  [[nodiscard]] duration limit() const noexcept { return limit_; }

  [[nodiscard]] channel_options any_options() noexcept;
  std::size_t large_size() noexcept;
  /// Some time within a transfer of `bytes` that has the link to itself.
  duration moment_within(std::size_t bytes) noexcept;
  /// Mostly `no_timeout`.
  duration any_timeout(std::size_t bytes) noexcept;
  /// Fresh memory that holds `pattern(size, seed)`.
  registered_slice filled(std::size_t size, std::size_t seed);

  /// Awaits `work`, which is called `what` in a failure, and stops it after `timeout`.
  template <awaitable Work>
  task<await_result_t<Work>> attempt(std::string_view what, Work work,
                                     duration timeout = no_timeout, legal_errors also = errc{}) {
    const time_point start = now();
    auto timed = with_timeout(timeout, std::move(work));
    await_result_t<Work> outcome = co_await timed;
    const bool excused = outcome || also.contains(outcome.error().code()) ||
                         (outcome == errc::timed_out && now() - start >= timeout);
    if (!excused) blame(what, outcome.error());
    co_return outcome;
  }

  /// Waits for long enough for a limit to fire, and checks that the connection has not ended.
  task<> check_still_open(channel& end);

 private:
  void blame(std::string_view what, const error& failure);

  trial& run_;
  duration limit_;
};

}  // namespace adverb::test
