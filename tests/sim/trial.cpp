#include "trial.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <sstream>

#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

simulation_options options_for(std::uint64_t seed, bool has_faults, links kind) noexcept {
  simulation_options options{.seed = seed, .profile = static_cast<device_profile>(seed % 3)};
  if (kind == links::slow) {
    options.bytes_per_second = 64 * kib << (seed / 3 % 5 * 2);
    options.longest_delay = 40'000us / (1 << (seed / 15 % 4 * 3));
  }
  if (kind == links::varied) {
    options.bytes_per_second = seed / 3 % 2 * 1024 * mib;
    options.longest_delay = 200us / (1 << (seed / 6 % 4 * 2));
  }
  if (has_faults) {
    const std::uint64_t rare = std::uint64_t{100} << (seed / 6 % 5);
    options.faults = {.cut_link = 2 * rare,
                      .partition = rare,
                      .killed_peer = 2 * rare,
                      .refused_post = 2 * rare,
                      .failed_registration = rare / 8};
  }
  return options;
}

/// Every trial uses the same pages, since fresh ones would take most of its time.
region register_arena(const protection_domain& domain) {
  static std::vector<std::byte> memory(64 * mib);
  for (;;) {
    result<region> registered = domain.register_memory(memory, any_access);
    if (registered) return std::move(*registered);
  }
}

task<> then_settle(task<> workload) {
  co_await workload;
  // Long enough for a partition to heal, and for whatever is left to do its damage.
  static_cast<void>(co_await sleep_for(60s));
}

constexpr std::size_t fewest_seeds = 120;
#ifdef NDEBUG
constexpr std::size_t usual_seeds = 600;
#else
constexpr std::size_t usual_seeds = fewest_seeds;
#endif

std::pair<std::uint64_t, std::uint64_t> chosen_seeds(links kind, std::uint64_t seeds_in_soak) {
  // A run on slow links moves megabytes.
  const std::size_t count = scaled(usual_seeds, seeds_in_soak) / (kind == links::slow ? 4 : 1);
  std::pair<std::uint64_t, std::uint64_t> seeds{0, count - 1};
  if (const char* const text = std::getenv("ADVERB_TEST_SEEDS")) {
    char dash = 0;
    std::istringstream{text} >> seeds.first >> dash >> seeds.second;
    REQUIRE_MESSAGE((dash == '-' && seeds.first <= seeds.second), "seeds must be FIRST-LAST");
  }
  return seeds;
}

}  // namespace

trial::trial(std::uint64_t seed, links kind)
    : has_faults_(kind == links::fast && seed % 2 == 1),
      fabric_(options_for(seed, has_faults_, kind)),
      world_(fabric_),
      domain_(protection_domain::create().value()),
      arena_(register_arena(domain_)) {}

trial::~trial() { ASAN_UNPOISON_MEMORY_REGION(arena_.bytes().data(), taken_); }

std::string trial::run(task<> (&workload)(trial&)) {
  try {
    world_.run(then_settle(workload(*this)));
  } catch (const exception& thrown) {
    check(false, thrown.what());
  }
  ASAN_UNPOISON_MEMORY_REGION(arena_.bytes().data(), taken_);
  check(std::ranges::all_of(retired_, is_zero), "no buffer is touched after its await returns");
  const reactor_counters left = reactor_counters::current();
  check(left.connections == 0, "no connection is left open");
  check(left.total.registered_bytes == arena_.size(), "no registration is left");
  check(reactor::current().outstanding().empty(), "no task is left waiting");
  return failure_;
}

std::size_t trial::any_size() noexcept {
  constexpr std::array<std::size_t, 8> limits{2, 64, 64, 200, 200, 4200, 4200, 20'000};
  return below(one_in(48) ? 300'000 : limits[below(limits.size())]);
}

duration trial::short_while() noexcept {
  return std::chrono::nanoseconds{below(one_in(4) ? 1000 : 400'000)};
}

task<> trial::pause() { static_cast<void>(co_await sleep_for(short_while())); }

task<> trial::disturb(std::string address) {
  if (!has_faults_ || one_in(3)) co_return;
  for (std::uint64_t left = 2 + below(8); left > 0; --left) co_await pause();
  partition(address, std::chrono::seconds{below(15)});
}

queue_pair_options trial::any_queue_pair_options() noexcept {
  return {.domain = &domain_,
          .send_depth = 1U << below(8),
          .max_inline_bytes = one_in(2) ? 96U : 0U,
          .bulk_piece_bytes = 4096U << below(6),
          .outgoing_reads = static_cast<std::uint8_t>(1 + below(16)),
          .incoming_reads = static_cast<std::uint8_t>(1 + below(16)),
          .rnr_retry = 0};
}

channel_options trial::any_channel_options() noexcept {
  return {.buffer_bytes = 32 * kib << below(4), .connection = any_queue_pair_options()};
}

registered_slice trial::take(std::size_t size) {
  // A gap keeps the sanitizer's marks apart, and atomics aligned.
  return arena_.slice(std::exchange(taken_, taken_ + ((size + 16) / 8 * 8)), size);
}

void trial::retire(registered_slice memory) {
  // A late write shows at the end, and a late read as a zero at the peer, which no pattern has.
  std::ranges::fill(retired_.emplace_back(memory.bytes()), std::byte{});
  ASAN_POISON_MEMORY_REGION(memory.bytes().data(), memory.size());
}

void trial::check(bool holds, std::string_view promise) {
  if (!holds && failure_.empty()) failure_ = promise;
}

void for_each_seed(task<> (&workload)(trial&), std::initializer_list<std::string_view> must_reach,
                   links kind, std::uint64_t seeds_in_soak) {
  const std::size_t descriptors = open_descriptors();
  const auto [first, last] = chosen_seeds(kind, seeds_in_soak);
  const rare_state_counts reached;
  for (std::uint64_t seed = first, failures = 0; seed <= last && failures < 5; ++seed) {
    CAPTURE(seed);
    restart_watchdog();
    const std::string broken = trial{seed, kind}.run(workload);
    CHECK(broken == "");
    if (!broken.empty()) ++failures;
  }
  CHECK(open_descriptors() == descriptors);

  fmt::print("rare states in seeds {}-{}:\n", first, last);
  for (const auto& [name, count] : reached.all()) fmt::print("{:>9} {}\n", count, name);
  if (first > 0 || last + 1 < fewest_seeds) return;
  for (const std::string_view state : must_reach) {
    CHECK_MESSAGE(reached.of(state) > 0, "never reached: ", std::string{state});
  }
}

}  // namespace adverb::test
