#pragma once

#include <adverb/runtime/backend_info.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/mailbox.hpp>
#include <adverb/runtime/outstanding.hpp>
#include <adverb/runtime/poller.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/runtime/task_handle.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {
class simulated_world;
struct virtual_time;
}  // namespace detail

/// What a reactor does when it has nothing to do.
enum class wait_policy : std::uint8_t {
  adaptive,  ///< Spins for a while, for as long as spinning pays, and then sleeps.
  busy,      ///< Never sleeps. On io_uring it makes no system call until there is work.
  sleep,     ///< Sleeps at once.
};

struct reactor_options {
  wait_policy wait = wait_policy::adaptive;
  /// The longest that the adaptive policy spins before it sleeps. Keep it above the time that a
  /// peer takes to wake, 60 µs on some virtual machines, or two ends that both sleep stay asleep.
  saturating_duration spin_limit = std::chrono::microseconds{200};
  /// Demands a back end. Without that, so does the environment variable ADVERB_BACKEND, and without
  /// either it is io_uring, or epoll where the kernel refuses that.
  std::optional<backend_kind> backend;
};

/// Runs coroutines on the thread that made it. A thread has at most one.
///
/// Tasks, connections and pools belong to the reactor that made them. Other threads reach it only
/// through its mailbox. A child of `fork` must make a new one: there, an inherited reactor runs
/// none of the parent's tasks, and throws `adverb::exception` where it would wait.
class reactor : detail::pinned {
 public:
  /// Throws `adverb::exception` if the kernel refuses the back end, or ADVERB_BACKEND names none.
  explicit reactor(reactor_options options = {});

  /// Stops and joins the spawned tasks, closes the channels in order, and then ends every
  /// connection that is still open. Handles may outlive the reactor. A task that throws now
  /// terminates the program, as nobody can catch it.
  ~reactor();

  /// This thread's reactor, which must exist.
  [[nodiscard]] static reactor& current() noexcept;

  /// Runs until `work` ends, and returns or throws what it does. Spawned tasks run meanwhile, and
  /// go on at the next call. If one throws, all are asked to stop, and `run` rethrows.
  template <class T>
  T run(task<T> work) {
    std::optional<detail::storable_t<T>> outcome;
    run_main(detail::store(std::move(work), outcome, []() noexcept {}));
    if constexpr (!std::is_void_v<T>) return std::move(*outcome);
  }

  /// Starts a task in the reactor's own scope, for work that outlives its caller. It takes the
  /// arguments of `scope::spawn`.
  template <class... Work>
  void spawn(Work&&... work) {
    scope{tasks_}.spawn(std::forward<Work>(work)...);
  }

  /// For callback code: spawns `work`, and calls `on_result` with what it gives, from the reactor
  /// and never inside this call. If either throws, that is as for any spawned task.
  template <awaitable Work, class Callback>
  task_handle start(Work work, Callback on_result,
                    std::source_location where = std::source_location::current()) {
    auto state = detail::make_counted<detail::started_task>();
    spawn(detail::run_and_call_back(state, where, std::move(work), std::move(on_result)));
    return task_handle{std::move(state)};
  }

  /// Asks the tasks that exist now to stop, the one given to `run` included.
  void request_stop() noexcept;

  [[nodiscard]] adverb::mailbox mailbox() const noexcept;
  void add_poller(poller& source);

  [[nodiscard]] backend_info backend() const;

  /// For a hang: all that the tasks are waiting for, oldest first.
  [[nodiscard]] std::vector<outstanding_operation> outstanding();

  /// For a host's event loop, in place of `run`: a descriptor that is readable whenever the
  /// reactor has work. Watch it, level- or edge-triggered, but do not read or close it.
  /// From this call on, I/O can make an `epoll_wait` on this thread fail with EINTR: repeat it.
  [[nodiscard]] int fd();

  /// Does a bounded amount of work without blocking. Call it whenever `fd()` is readable.
  /// Rethrows what a spawned task threw.
  void run_ready();

 private:
  friend detail::simulated_world;
  explicit reactor(detail::virtual_time& clock);

  void run_main(task<void> work);

  std::unique_ptr<detail::event_loop> loop_;
  detail::task_group& tasks_;
};

namespace detail {
[[nodiscard]] std::uint64_t sleeps_of_this_reactor() noexcept;
/// Tells it from the earlier reactors of its thread.
[[nodiscard]] std::uint64_t serial_of_this_reactor() noexcept;
}  // namespace detail

}  // namespace adverb
