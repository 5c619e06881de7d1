#include "party.hpp"

#include <algorithm>

namespace adverb::test {

task<bool> party::meets_its_doom() {
  for (std::uint64_t left = run_.below(12); doomed_ && left > 0; --left) co_await run_.pause();
  co_return doomed_;
}

duration party::any_limit() noexcept {
  if (run_.one_in(4)) return run_.short_while();
  // A long one stops what a partition has held up.
  return run_.one_in(2) ? duration{std::chrono::milliseconds{run_.below(3000)}} : duration::max();
}

void party::judge(const error* failure, duration overrun, std::source_location where) {
  constexpr std::array mishaps{errc::closed,  errc::disconnected,     errc::end_of_stream,
                               errc::aborted, errc::out_of_resources, errc::effect_unknown,
                               errc::refused, errc::device_failure,   errc::rejected};
  const auto blame = [&](const auto& what) {
    run_.check(false, fmt::format("at {}:{}, {}", where.file_name(), where.line(), what));
  };
  // No stop waits out a grace period on a healthy link, and a busy one renews it at most 30 times.
  if (overrun >= queue_pair_options{}.grace_period * (calm() ? 1 : 32)) {
    blame("a stopped operation returned late");
  }
  if (failure == nullptr) return;
  const bool legal = *failure == errc::timed_out
                         ? overrun >= duration::zero()
                         : !calm() && std::ranges::count(mishaps, failure->code()) > 0;
  if (!legal) blame(*failure);
}

bool party::harm_otherwise(std::string_view address) {
  if (!loans_.empty() && !run_.one_in(3)) {
    loans_[run_.below(loans_.size())]->destroy_region();
    return true;
  }
  if (run_.one_in(2)) return false;
  run_.partition(address, std::chrono::seconds{run_.below(15)});
  return true;
}

loan::loan(party& owner, std::size_t size, bool used_as_slice)
    : owner_(owner), memory_(owner.run_.take(size)) {
  if (!used_as_slice || size == 0 || owner.run_.one_in(4)) return;
  region_ = if_any(owner.run_.domain().register_memory(memory_.bytes(), any_access));
  if (region_) owner.loans_.push_back(this);
}

void loan::destroy_region() {
  region_.reset();
  last_contents_.assign(memory_.bytes().begin(), memory_.bytes().end());
  retire();
}

void loan::retire() {
  if (std::exchange(retired_, true)) return;
  std::erase(owner_.loans_, this);
  region_.reset();
  owner_.run_.retire(memory_);
}

}  // namespace adverb::test
