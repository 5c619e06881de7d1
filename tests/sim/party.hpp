#pragma once

#include <optional>
#include <source_location>
#include <vector>

#include "trial.hpp"

namespace adverb::test {

class loan;

/// One connection of a trial. Unless the fabric has faults or the connection is doomed, it is calm:
/// whatever happens to the others, none of its operations may fail but by its timeout.
///
/// An operation may fail with `also` in any case. Otherwise `timed_out` is legal only once a limit
/// has passed, and a stopped operation must return soon after its limit.
class party : adverb::detail::pinned {
 public:
  /// With faults none is calm anyway, so more can be doomed.
  explicit party(trial& run) noexcept
      : run_(run), doomed_(run.below(3) < (run.has_faults() ? 2U : 1U)) {}

  [[nodiscard]] bool calm() const noexcept { return !doomed_ && !run_.has_faults(); }
  /// For setting up, which has deadlines of its own that only a fault can make it miss.
  [[nodiscard]] legal_errors late_handshake() const noexcept {
    return run_.has_faults() ? errc::timed_out : errc{};
  }

  /// Awaits `work`, and often stops it at a random moment. `own_limit` is a timeout within `work`.
  template <awaitable Work>
  task<await_result_t<Work>> attempt(Work work, legal_errors also = errc{},
                                     duration own_limit = duration::max(),
                                     std::source_location where = std::source_location::current()) {
    const duration limit = any_limit();
    return judged(with_timeout(limit, std::move(work)), std::min(limit, own_limit), also, where);
  }

  /// The same, for what is to be stopped only after `limit`, if at all.
  template <awaitable Work>
  task<await_result_t<Work>> finish(Work work, legal_errors also = errc{},
                                    duration limit = duration::max(),
                                    std::source_location where = std::source_location::current()) {
    return judged(with_timeout(limit, std::move(work)), limit, also, where);
  }

  /// Says whether the connection is to be destroyed, at the moment when it is.
  task<bool> meets_its_doom();

  template <class End>
  task<> destroy_if_doomed(std::optional<End>& end) {
    const bool doomed = co_await meets_its_doom();
    if (doomed) end.reset();
  }

  /// If it is doomed, it loses one end, or the region of a loan, or for a while its link. It must
  /// be the only connection to `address`.
  template <class End>
  task<> suffer(std::string address, std::optional<End>& first, std::optional<End>& second) {
    const bool doomed = co_await meets_its_doom();
    if (doomed && !harm_otherwise(address)) (run_.one_in(2) ? first : second).reset();
  }

 private:
  friend loan;

  template <class Result>
  task<Result> judged(task<Result> work, duration limit, legal_errors also,
                      std::source_location where) {
    const time_point start = now();
    Result outcome = co_await work;
    const bool excused = outcome || also.contains(outcome.error().code());
    judge(excused ? nullptr : &outcome.error(), now() - start - limit, where);
    co_return outcome;
  }

  duration any_limit() noexcept;
  /// `overrun` is negative if it returned before its limit.
  void judge(const error* failure, duration overrun, std::source_location where);
  bool harm_otherwise(std::string_view address);

  trial& run_;
  bool doomed_;
  std::vector<loan*> loans_;  ///< Those that have a region of their own.
};

/// Fresh memory for one operation, which nothing may touch once this is gone. It often has a region
/// of its own, which a doomed party may destroy under the operation.
class loan : adverb::detail::pinned {
 public:
  /// `used_as_slice` is false if the operation gets only the bytes, and so knows of no region.
  loan(party& owner, std::size_t size, bool used_as_slice = true);
  ~loan() { retire(); }

  /// To be used at once, and not after a suspension.
  [[nodiscard]] registered_slice slice() const noexcept { return region_ ? *region_ : memory_; }
  /// What it holds, or held when its region was destroyed.
  [[nodiscard]] std::span<const std::byte> contents() const noexcept {
    return retired_ ? std::span<const std::byte>{last_contents_} : memory_.bytes();
  }

 private:
  friend party;

  void destroy_region();
  void retire();

  party& owner_;
  registered_slice memory_;
  std::optional<region> region_;
  std::vector<std::byte> last_contents_;
  bool retired_ = false;
};

}  // namespace adverb::test
