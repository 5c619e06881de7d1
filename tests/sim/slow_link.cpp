#include "slow_link.hpp"

namespace adverb::test {

// A device reports progress only by whole work requests, so a limit must leave time for some bytes.
slow_link::slow_link(trial& run) noexcept
    : run_(run),
      limit_(std::max<duration>(10ms, (16 * round_trip()) + time_of(128 * kib << run.below(2)))) {}

duration slow_link::time_of(std::uint64_t bytes) const noexcept {
  return std::chrono::nanoseconds{bytes * std::nano::den / run_.fabric().bytes_per_second};
}

channel_options slow_link::any_options() noexcept {
  channel_options options{.connection = {.domain = &run_.domain()}};
  if (run_.one_in(3)) options.connection = run_.any_queue_pair_options();
  if (run_.one_in(2)) options.buffer_bytes = 32 * kib << run_.below(8);
  options.liveness_limit = options.connection.grace_period = limit_;
  return options;
}

std::size_t slow_link::large_size() noexcept {
  constexpr std::size_t smallest = 200 * kib;
  return smallest + run_.below((run_.one_in(6) ? largest : 600 * kib) - smallest);
}

duration slow_link::moment_within(std::size_t bytes) noexcept {
  return time_of(run_.below(bytes)) + (round_trip() * static_cast<int>(run_.below(3)));
}

duration slow_link::any_timeout(std::size_t bytes) noexcept {
  return run_.one_in(3) ? moment_within(bytes) : no_timeout;
}

registered_slice slow_link::filled(std::size_t size, std::size_t seed) {
  const registered_slice memory = run_.take(size);
  fill(memory.bytes(), seed);
  return memory;
}

task<> slow_link::check_still_open(channel& end) {
  static_cast<void>(co_await sleep_for(2 * limit_));
  if (const result<void> status = end.status(); !status) blame("the connection", status.error());
}

void slow_link::blame(std::string_view what, const error& failure) {
  run_.check(false, fmt::format("at {} KiB/s, with a round trip of {} us and limits of {} ms, {} "
                                "failed: {}",
                                run_.fabric().bytes_per_second / kib, round_trip() / 1us,
                                limit_ / 1ms, what, failure));
}

}  // namespace adverb::test
