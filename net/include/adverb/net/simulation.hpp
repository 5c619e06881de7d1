#pragma once

#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/saturating_duration.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace adverb {

namespace detail {
class simulated_world;
}

/// Which kind of device a simulation plays.
enum class device_profile : std::uint8_t {
  roce,
  /// No retry for a message that finds no receive, no immediates, atomics or fenced READs.
  /// Completions come before delivery and overtake a READ, whose target must be writable by the
  /// peer.
  iwarp,
  /// Like RoCE, but it grants small queues, never flushes, and arms a queue only at its next poll.
  grudging,
};

/// The faults that the seed scatters over a run. Each strikes one time in so many, or never for 0.
struct fault_rates {
  /// Of the writes to a link: it is cut, and both ends hear of that. Bytes on their way are lost.
  std::uint64_t cut_link = 0;
  /// Of the same: it falls silent, for up to `longest_partition`, and nobody is told.
  std::uint64_t partition = 0;
  /// Of the same: the writer's end dies. The other gets what was sent, and then the end.
  std::uint64_t killed_peer = 0;
  /// Of the work requests: the device refuses it, having taken those before it in its chain.
  std::uint64_t refused_post = 0;
  std::uint64_t failed_registration = 0;
  saturating_duration longest_partition = std::chrono::seconds{30};
};

struct simulation_options {
  std::uint64_t seed = 0;
  device_profile profile = device_profile::roce;
  /// Bytes take up to this long to cross a link.
  saturating_duration longest_delay = std::chrono::microseconds{100};
  fault_rates faults;
  /// A `run` that takes longer is stuck, although heartbeats may keep its timers going.
  saturating_duration time_limit = std::chrono::hours{1};
  /// The bandwidth of each direction of each link, or 0 for no limit. With a limit, the delay is
  /// steady: at least seven eighths of `longest_delay`.
  std::uint64_t bytes_per_second = 0;
};

/// A reactor with virtual time, and a fabric of `sim://NAME` addresses on which its servers and
/// clients run unchanged. The same seed gives the same run.
///
/// It is this thread's reactor, and has the only device. Its tasks must not wait for anything
/// outside it, such as another thread or a socket.
class simulation : detail::pinned {
 public:
  explicit simulation(simulation_options options = {});
  ~simulation();

  /// As on a `reactor`. If every task is stuck, they are all asked to stop, and it then throws an
  /// `adverb::exception` with `timed_out`, which lists what each was waiting for. That list is also
  /// attached, as a `std::vector<outstanding_operation>`.
  template <class T>
  T run(task<T> work, std::source_location where = std::source_location::current()) {
    std::optional<detail::storable_t<T>> outcome;
    run_watched(detail::store(std::move(work), outcome, []() noexcept {}), where);
    if constexpr (!std::is_void_v<T>) return std::move(*outcome);
  }

  /// Faults at a moment of the test's choice, for the connections to the listener at `address`.
  void cut(std::string_view address);
  /// Silences them, those that are made meanwhile included, for so long.
  void partition(std::string_view address, saturating_duration length);

  /// A number below `limit` that follows from the seed, for the test's own choices.
  [[nodiscard]] std::uint64_t random(std::uint64_t limit) noexcept;

 private:
  void run_watched(task<void> work, std::source_location where);

  std::unique_ptr<detail::simulated_world> world_;
};

}  // namespace adverb
