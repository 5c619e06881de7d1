#pragma once

#include <adverb/runtime/detail/callable.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/saturating_duration.hpp>

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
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
  minimal_nic,
  grudging = minimal_nic,  ///< Another name for it.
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
/// outside it, such as another thread or a socket. Files and `run_blocking` are real, and take no
/// virtual time.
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

  /// Runs the task `main()` as a process with the address `node`, which is a `sim://NAME` too. The
  /// listeners and connections that it makes are that node's, as are those of the tasks in its
  /// scopes. It ends with `main`, unless a `crash` or a `restart` has it call `main` again.
  ///
  /// A named `main` is used in place; a temporary one must own nothing.
  template <class Main>
    requires std::same_as<std::invoke_result_t<Main&>, task<void>>
  task<void> run_node(std::string_view node, Main&& main) {
    return run_node_with(node, detail::hold_callable(std::forward<Main>(main)));
  }

  // Faults at a moment of the test's choice. Each throws an `adverb::exception` with
  // `invalid_address` for an address that has never been a node's or a listener's.

  /// Ends the connections of a node or a listener. Both ends hear of it.
  void cut(std::string_view address);
  /// Silences them, those that are made meanwhile included, for so long. It may come before the
  /// listener does, so for an unknown address it is `run` that throws, as it ends.
  void partition(std::string_view address, saturating_duration length);
  /// The same for only those between a node and another node or a listener, given in either order.
  void partition(std::string_view one, std::string_view other, saturating_duration length);
  /// Asks a node's tasks to stop, as SIGTERM would, and starts it `downtime` after they have ended.
  void restart(std::string_view node, saturating_duration downtime);
  /// The same, but as SIGKILL would: its connections end first, and it can make and take no more.
  /// What its tasks throw from then on is dropped.
  void crash(std::string_view node, saturating_duration downtime);

  /// Gives the links that are made to a listener from now on a `bytes_per_second` of their own.
  void set_bandwidth(std::string_view address, std::uint64_t bytes_per_second);

  /// A number below `limit` that follows from the seed, for the test's own choices.
  [[nodiscard]] std::uint64_t random(std::uint64_t limit) noexcept;

 private:
  void run_watched(task<void> work, std::source_location where);
  task<void> run_node_with(std::string_view node, std::function<task<void>()> main);

  std::unique_ptr<detail::simulated_world> world_;
};

}  // namespace adverb
