#pragma once

// The protocol. A client connects a channel to the server, and sends the name of a test, a size and
// a depth. The server opens a listener for that trial alone, and answers with its address. The
// trial lasts until the first channel ends.

#include <adverb/adverb.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "perf/meter.hpp"

namespace perf {

inline constexpr std::uint64_t max_size = std::uint64_t{256} << 20U;
inline constexpr std::uint64_t max_depth = 4096;

struct trial {
  std::uint64_t size = 0;
  std::uint64_t depth = 1;
};

/// The server's side of a trial. It listens at `at`, tells `control` where that came to be, and
/// serves one client. It fails by throwing.
using answer_function = adverb::task<void> (*)(std::string at, adverb::channel& control, trial how);
/// The client's side. It runs until the meter says that time is up, and until the receiver has
/// confirmed all that it counted. It gives the transport, and fails by throwing.
using run_function = adverb::task<adverb::transport> (*)(std::string to, trial how, meter& gauge);

struct test {
  std::string_view name;
  run_function run;
  answer_function answer;
  std::uint64_t usual_depth;
  bool halves_round_trips = false;
};

[[nodiscard]] std::span<const test> channel_tests() noexcept;
[[nodiscard]] std::span<const test> verbs_tests() noexcept;
/// Or null.
[[nodiscard]] const test* find_test(std::string_view name) noexcept;

/// For either end's side of any operation. A trial's operations all share it.
inline adverb::region trial_memory(const adverb::protection_domain& domain, trial how) {
  using adverb::access;
  // Never empty, so that there is a byte to flush by.
  adverb::region memory =
      domain
          .allocate(how.size + 1, access::read_target | access::remote_read | access::remote_write)
          .value();
  std::ranges::fill(memory.bytes(), std::byte{1});
  return memory;
}

/// Runs `depth` of the tasks that `lane()` gives, side by side.
template <class Lane>
adverb::task<void> run_lanes(std::uint64_t depth, const Lane& lane) {
  std::vector<adverb::task<void>> lanes;
  while (lanes.size() < depth) lanes.push_back(lane());
  co_await adverb::when_all(std::move(lanes));
}

}  // namespace perf
