#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>

#include <algorithm>
#include <array>
#include <random>
#include <utility>

namespace adverb::detail {

duration backoff::next_pause() noexcept {
  const duration whole = std::exchange(pause_, std::min(2 * pause_, longest_pause));
  std::uniform_int_distribution ticks{whole.count() / 2, whole.count()};
  // The clock's nanoseconds differ enough between clients, but a virtual clock's do not.
  if (virtual_time* const simulated = this_thread_virtual_time()) {
    return duration{ticks(simulated->jitter)};
  }
  std::minstd_rand jitter{static_cast<std::uint32_t>(now().time_since_epoch().count())};
  return duration{ticks(jitter)};
}

bool may_pass(const error& failure) noexcept {
  constexpr std::array passing{errc::refused,        errc::rejected,        errc::unreachable,
                               errc::no_route,       errc::timed_out,       errc::disconnected,
                               errc::name_not_found, errc::out_of_resources};
  return std::ranges::find(passing, failure.code()) != passing.end();
}

}  // namespace adverb::detail
