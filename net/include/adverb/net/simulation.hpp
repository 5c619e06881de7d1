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

/// The kind of device that a simulation models.
enum class device_profile : std::uint8_t {
  roce = 0,
  /// Has no RNR retry, immediate data, atomics, fenced READs or memory windows. A CQE can arrive
  /// before the data is delivered, and before the CQE of an earlier READ. The target of a READ must
  /// allow remote writes.
  iwarp = 1,
  /// Like RoCE, but creates only small queues, produces no flush CQEs after an error, and arms a CQ
  /// only at its next poll.
  minimal_nic = 2,
  grudging = minimal_nic,  ///< An alias of `minimal_nic`.
};

/// How often the simulation injects each kind of random fault. A rate of N means a chance of one in
/// N, and 0 means never. The seed decides where the faults occur.
struct fault_rates {
  /// Per write to a link: the link is cut, and both ends are notified. Bytes in flight are lost.
  std::uint64_t cut_link = 0;
  /// Per write to a link: the link delivers nothing for up to `longest_partition`, and neither end
  /// is notified.
  std::uint64_t partition = 0;
  /// Per write to a link: the writing end dies. The other end receives what was already sent, and
  /// then sees the disconnection.
  std::uint64_t killed_peer = 0;
  /// Per work request: posting it fails. The requests before it in its chain are posted.
  std::uint64_t refused_post = 0;
  /// Per memory registration: the registration fails.
  std::uint64_t failed_registration = 0;
  saturating_duration longest_partition = std::chrono::seconds{30};
};

struct simulation_options {
  std::uint64_t seed = 0;
  device_profile profile = device_profile::roce;
  /// The longest one-way latency of a link.
  saturating_duration longest_delay = std::chrono::microseconds{100};
  fault_rates faults;
  /// A `run` that takes more virtual time than this counts as stuck. This catches a hang in which
  /// timers, such as those of heartbeats, keep firing.
  saturating_duration time_limit = std::chrono::hours{1};
  /// The bandwidth of each direction of each link, or 0 for no limit. With a limit, the latency
  /// varies little: it is at least seven eighths of `longest_delay`.
  std::uint64_t bytes_per_second = 0;
};

/// A deterministic simulator: a reactor with virtual time, and a fabric of `sim://NAME` addresses
/// on which servers and clients run unchanged. The same seed produces the same run.
///
/// The simulation is the reactor of the thread that creates it, and its simulated device is the
/// only device. Its tasks must not wait for anything outside the simulation, such as another thread
/// or a socket. File I/O and `run_blocking` are real, and take no virtual time.
class simulation : detail::pinned {
 public:
  explicit simulation(simulation_options options = {});
  ~simulation();

  /// Runs `work` to completion, like `reactor::run`. If every task is stuck, this cancels them all,
  /// and then throws an `adverb::exception` with `timed_out`. The error's text lists what each task
  /// was waiting for. The list is also attached, as a `std::vector<outstanding_operation>`.
  template <class T>
  T run(task<T> work, std::source_location where = std::source_location::current()) {
    std::optional<detail::storable_t<T>> outcome;
    run_watched(detail::store(std::move(work), outcome, []() noexcept {}), where);
    if constexpr (!std::is_void_v<T>) return std::move(*outcome);
  }

  /// Runs the task `main()` as a node: a simulated process whose address, `node`, is also a
  /// `sim://NAME`. The node owns the listeners and connections that are created by `main` and by
  /// the tasks in its scopes. `run_node` ends when `main` does, except that after a `crash` or a
  /// `restart` it calls `main` again.
  ///
  /// An lvalue `main` is held by reference. A temporary is copied, and must be trivially
  /// destructible.
  template <class Main>
    requires std::same_as<std::invoke_result_t<Main&>, task<void>>
  task<void> run_node(std::string_view node, Main&& main) {
    return run_node_with(node, detail::hold_callable(std::forward<Main>(main)));
  }

  // These inject a fault at a moment that the test chooses. Each throws an `adverb::exception` with
  // `invalid_address` if no node or listener has ever had the address.

  /// Ends the connections of a node or a listener. Both ends are notified.
  void cut(std::string_view address);
  /// Makes the connections of a node or a listener, including new ones, deliver nothing for
  /// `length`. This may be called before the listener exists. So it does not throw for an unknown
  /// address: `run` throws instead, if the address is still unknown when the run ends.
  void partition(std::string_view address, saturating_duration length);
  /// Partitions only the connections between a node and another node or a listener. The two
  /// addresses may be given in either order.
  void partition(std::string_view one, std::string_view other, saturating_duration length);
  /// Cancels a node's tasks, as SIGTERM would, and starts the node again `downtime` after they have
  /// ended.
  void restart(std::string_view node, saturating_duration downtime);
  /// Like `restart`, but models SIGKILL: the node's connections end before its tasks are cancelled,
  /// and the tasks can't connect or accept any more. Exceptions that they throw from then on are
  /// discarded.
  void crash(std::string_view node, saturating_duration downtime);

  /// Overrides `bytes_per_second` for future connections to the listener at `address`.
  void set_bandwidth(std::string_view address, std::uint64_t bytes_per_second);

  /// Returns a random number below `limit`, derived from the seed, for the test's own choices.
  [[nodiscard]] std::uint64_t random(std::uint64_t limit) noexcept;

 private:
  void run_watched(task<void> work, std::source_location where);
  task<void> run_node_with(std::string_view node, std::function<task<void>()> main);

  std::unique_ptr<detail::simulated_world> world_;
};

}  // namespace adverb
