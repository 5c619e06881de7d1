#include <adverb/runtime/quorum.hpp>

namespace adverb::detail {

quorum_tally::quorum_tally(std::size_t needed, std::size_t branches) noexcept
    : needed_(needed), branches_(branches) {
  if (needed_ == 0 || !is_possible()) decided_.set();
}

void quorum_tally::count_success() noexcept {
  if (++successes_ == needed_) decided_.set();
}

void quorum_tally::count_failure(const error& failure) noexcept {
  if (branches_ - ++failures_ >= needed_ || deciding_failure_) return;
  deciding_failure_ = failure;
  decided_.set();
}

result<void> quorum_tally::verdict(bool stopped) const noexcept {
  constexpr literal operation = "wait for a quorum";
  if (successes_ >= needed_) return {};
  if (!is_possible()) {
    return error{errc::invalid_argument, operation}.with_cause("it needs {} of only {} branches",
                                                               needed_, branches_);
  }
  if (stopped || !deciding_failure_) return error{errc::cancelled, operation};
  // A new error, since one branch's code and attachment do not hold for the others.
  return error{errc::no_quorum, operation}.with_cause("{} of {} branches failed, the last with: {}",
                                                      branches_ - needed_ + 1, branches_,
                                                      *deciding_failure_);
}

}  // namespace adverb::detail
