#pragma once

#include <adverb/adverb.hpp>

#include <initializer_list>
#include <string>
#include <vector>

#include "support/channel_pair.hpp"

namespace adverb::test {

enum class links : std::uint8_t {
  /// Of unlimited bandwidth, and with faults for every other seed.
  fast,
  /// From 64 KiB/s to 16 MiB/s, with delays of up to 40 ms, and never with faults.
  slow,
  /// Of 1 GiB/s or more, with delays of up to 0.2 ms, and with only the workload's own faults.
  varied,
};

/// One seed's run of a workload: its choices, its memory, and the checks that all workloads share.
///
/// The seed also picks the device's profile, and whether the fabric has faults.
class trial : adverb::detail::pinned {
 public:
  trial(std::uint64_t seed, links kind);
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

  [[nodiscard]] simulation& world() noexcept { return world_; }
  [[nodiscard]] const simulation_options& fabric() const noexcept { return fabric_; }
  [[nodiscard]] bool has_faults() const noexcept { return has_faults_; }
  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }

  /// Fresh memory of `domain()`, with every access.
  registered_slice take(std::size_t size);
  /// For when its await has returned: nothing may touch it from now on.
  void retire(registered_slice memory);

  void partition(std::string_view address, duration length) { world_.partition(address, length); }

  /// If the fabric has faults, often silences the links to `address` while work is under way.
  task<> disturb(std::string address);

  void check(bool holds, std::string_view promise);

 private:
  bool has_faults_;
  simulation_options fabric_;
  simulation world_;
  protection_domain domain_;
  region arena_;
  std::size_t taken_ = 0;
  std::vector<std::span<std::byte>> retired_;
  std::string failure_;
};

template <class T>
std::optional<T> if_any(result<T> outcome) {
  if (!outcome) return std::nullopt;
  return std::move(*outcome);
}

inline constexpr std::uint64_t million = 1'000'000;

/// Runs `workload` for each seed, and checks that it leaks no descriptor or registration.
/// ADVERB_TEST_SEEDS=FIRST-LAST chooses other seeds than the usual ones.
/// Prints how often each rare state was reached, and fails if one of `must_reach` never was,
/// provided that the seeds include 0 to 119.
void for_each_seed(task<> (&workload)(trial&), std::initializer_list<std::string_view> must_reach,
                   links kind = links::fast, std::uint64_t seeds_in_soak = 100'000);

template <class Make>
task<> several_of(trial& run, std::uint64_t most, Make make) {
  std::vector<task<>> all;
  for (std::uint64_t left = 1 + run.below(most); left > 0; --left) all.push_back(make());
  co_await when_all(std::move(all));
}

/// Awaits from 1 to `most` tasks of `make(args...)`, concurrently.
template <class Make, class... Args>
task<> several(trial& run, std::uint64_t most, Make make, Args... args) {
  // A bare function pointer in the coroutine's frame would crash g++ 16.
  return several_of(run, most, std::bind_front(make, args...));
}

/// Serves `handler` at sim://server while `use` runs.
template <class Handler>
task<> serving(trial& run, Handler& handler, task<> use) {
  channel_listener door = must(co_await channel::listen("sim://server", run.any_channel_options()));
  auto both = when_all(while_serving(door.serve(handler), std::move(use)),
                       run.disturb(door.local_address()));
  co_await both;
}

}  // namespace adverb::test
