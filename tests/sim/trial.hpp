#pragma once

#include <adverb/adverb.hpp>

#include <source_location>
#include <string>
#include <vector>

#include "support/channel_pair.hpp"

namespace adverb::test {

/// One seed's run of a workload: its choices, its memory, and the checks that all workloads share.
///
/// The seed also picks the device's profile, and whether the fabric has faults.
class trial : adverb::detail::pinned {
 public:
  explicit trial(std::uint64_t seed);
  ~trial();

  /// Gives what went wrong, if anything did.
  std::string run(task<> (&workload)(trial&));

  std::uint64_t below(std::uint64_t limit) noexcept { return world_.random(limit); }
  bool one_in(std::uint64_t count) noexcept { return below(count) == 0; }
  /// Mostly small, and now and then of many packets.
  std::size_t any_size() noexcept;
  /// Of the order of a round trip.
  duration short_while() noexcept;
  task<> pause();
  [[nodiscard]] queue_pair_options any_queue_pair_options() noexcept;
  [[nodiscard]] channel_options any_channel_options() noexcept;

  [[nodiscard]] bool has_faults() const noexcept { return has_faults_; }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }

  /// Fresh memory of `domain()`, with every access.
  registered_slice take(std::size_t size);
  /// For when its await has returned: nothing may touch it from now on.
  void retire(registered_slice memory);

  void check(bool holds, std::string_view promise);

  /// Awaits `work`, and counts how often that resumes.
  template <awaitable Work>
  task<await_result_t<Work>> counted(Work work) {
    const std::size_t id = resumptions_.size();
    resumptions_.push_back(0);
    auto outcome = co_await work;
    ++resumptions_[id];
    co_return outcome;
  }

 private:
  bool has_faults_;
  simulation world_;
  protection_domain domain_;
  region arena_;
  std::size_t taken_ = 0;
  std::vector<std::span<std::byte>> retired_;
  std::vector<unsigned> resumptions_;
  std::string failure_;
};

/// One connection of a trial. Unless the fabric has faults or the connection is to be destroyed, it
/// is calm: whatever happens to the others, none of its operations may fail but by its timeout.
class party {
 public:
  explicit party(trial& run) noexcept : run_(run), doomed_(run.one_in(3)) {}

  [[nodiscard]] bool calm() const noexcept { return !doomed_ && !run_.has_faults(); }

  /// Awaits `work`, and often stops it at a random moment. It may fail with `also`.
  template <awaitable Work>
  task<await_result_t<Work>> attempt(Work work, legal_errors also = errc::timed_out,
                                     std::source_location where = std::source_location::current()) {
    const duration limit = run_.one_in(4) ? run_.short_while() : duration::max();
    return judged(with_timeout(limit, run_.counted(std::move(work))), also, where);
  }

  /// The same, for what is not to be stopped.
  template <awaitable Work>
  task<await_result_t<Work>> finish(Work work, legal_errors also = errc::timed_out,
                                    std::source_location where = std::source_location::current()) {
    return judged(run_.counted(std::move(work)), also, where);
  }

  /// Says whether the connection is to be destroyed, at the moment when it is.
  task<bool> meets_its_doom();

  template <class End>
  task<> destroy_one_of(std::optional<End>& first, std::optional<End>& second) {
    const bool doomed = co_await meets_its_doom();
    if (doomed) (run_.one_in(2) ? first : second).reset();
  }

 private:
  template <class Result>
  task<Result> judged(task<Result> work, legal_errors also, std::source_location where) {
    Result outcome = co_await work;
    if (!outcome && !also.contains(outcome.error().code())) judge(outcome.error(), where);
    co_return outcome;
  }

  void judge(const error& failure, std::source_location where);

  trial& run_;
  bool doomed_;
};

template <class T>
std::optional<T> if_any(result<T> outcome) {
  if (!outcome) return std::nullopt;
  return std::move(*outcome);
}

/// Runs `workload` for each seed, and checks that it leaks no descriptor or registration.
/// ADVERB_TEST_SEEDS=FIRST-LAST chooses other seeds than the usual ones.
void for_each_seed(task<> (&workload)(trial&));

/// Awaits from 1 to `most` tasks of `make(args...)`, side by side.
template <class Make, class... Args>
task<> several(trial& run, std::uint64_t most, Make make, Args... args) {
  std::vector<task<>> all;
  for (std::uint64_t left = 1 + run.below(most); left > 0; --left)
    all.push_back(std::invoke(make, args...));
  co_await when_all(std::move(all));
}

/// Serves `handler` at sim://server while `use` runs.
template <class Handler>
task<> serving(trial& run, Handler& handler, task<> use) {
  channel_listener door = must(co_await channel::listen("sim://server", run.any_channel_options()));
  co_await while_serving(door.serve(handler), std::move(use));
}

}  // namespace adverb::test
