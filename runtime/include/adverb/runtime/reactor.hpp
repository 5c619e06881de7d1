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

/// How an idle reactor waits for work.
enum class wait_policy : std::uint8_t {
  adaptive,  ///< Spins and then sleeps. It spins less often while spinning finds no work.
  busy,      ///< Never sleeps. With io_uring, it makes no system call until there is work.
  sleep,     ///< Sleeps without spinning.
};

struct reactor_options {
  wait_policy wait = wait_policy::adaptive;
  /// The longest time that the adaptive policy spins before it sleeps. Keep it above the time that
  /// a peer takes to wake up, which can be long on a virtual machine. Otherwise, once both ends
  /// have slept, each falls asleep again before the other's reply arrives.
  saturating_duration spin_limit = std::chrono::microseconds{200};
  /// The back end to use, with no fallback. If this is empty, the environment variable
  /// ADVERB_BACKEND selects the back end in the same way. If neither is set, the reactor tries
  /// io_uring and falls back to epoll.
  std::optional<backend_kind> backend;
};

/// An event loop that runs coroutines on the thread that created it. A thread can have at most one
/// reactor.
///
/// Use tasks, connections and buffer pools only on the thread of the reactor that created them.
/// Other threads may reach a reactor only through its mailbox.
///
/// A child process must create a new reactor after `fork`. An inherited reactor runs none of the
/// parent's tasks, and throws `adverb::exception` instead of waiting.
class reactor : detail::pinned {
 public:
  /// Throws `adverb::exception` if the back end is unavailable, or if ADVERB_BACKEND has a value
  /// other than "io_uring" or "epoll".
  explicit reactor(reactor_options options = {});

  /// Cancels the spawned tasks and waits for them, closes the channels gracefully, and then ends
  /// every connection that is still open. Handles such as a `queue_pair` may outlive the reactor.
  /// If a task throws during the destructor, the program terminates, because no caller can catch
  /// the exception.
  ~reactor();

  /// Returns the calling thread's reactor. The thread must have one.
  [[nodiscard]] static reactor& current() noexcept;

  /// Runs the event loop until `work` finishes, and returns its value or rethrows its exception.
  /// Spawned tasks run too, and unfinished ones continue the next time that the reactor runs.
  ///
  /// If `work` or any spawned task throws, every task of the reactor is cancelled, and `run`
  /// rethrows the first exception once `work` has finished.
  template <class T>
  T run(task<T> work) {
    std::optional<detail::storable_t<T>> outcome;
    run_main(detail::store(std::move(work), outcome, []() noexcept {}));
    if constexpr (!std::is_void_v<T>) return std::move(*outcome);
  }

  /// Starts a task in the reactor's own scope, for work that outlives its caller. The arguments are
  /// those of `scope::spawn`. If the task throws, every other task of the reactor is cancelled: see
  /// `run` and `run_ready`.
  template <class... Work>
  void spawn(Work&&... work) {
    scope{tasks_}.spawn(std::forward<Work>(work)...);
  }

  /// Spawns `work` and calls `on_result` with its result, for code that uses callbacks. The reactor
  /// calls `on_result` later, never inside this call. An exception from `work` or `on_result` has
  /// the same effect as one from any spawned task.
  template <awaitable Work, class Callback>
  task_handle start(Work work, Callback on_result,
                    std::source_location where = std::source_location::current()) {
    auto state = detail::make_counted<detail::started_task>();
    spawn(detail::run_and_call_back(state, where, std::move(work), std::move(on_result)));
    return task_handle{std::move(state)};
  }

  /// Cancels every task that exists now, including the one passed to `run`. Tasks that are spawned
  /// on the reactor afterwards are not affected.
  void request_stop() noexcept;

  [[nodiscard]] adverb::mailbox mailbox() const noexcept;
  void add_poller(poller& source);

  [[nodiscard]] backend_info backend() const;

  /// Lists every operation that the tasks are waiting for, oldest first. Use it to diagnose a hang.
  [[nodiscard]] std::vector<outstanding_operation> outstanding();

  /// Returns a file descriptor that is readable whenever the reactor has work. Use it with
  /// `run_ready`, instead of `run`, to drive the reactor from another event loop. Watch the
  /// descriptor level- or edge-triggered, but do not read or close it.
  ///
  /// After this call, the reactor's I/O can make an `epoll_wait` on this thread fail with EINTR.
  /// Retry the `epoll_wait`.
  [[nodiscard]] int fd();

  /// Does a bounded amount of work without blocking. Call it whenever `fd()` is readable.
  ///
  /// If a task from `spawn` or `start` throws, this call rethrows the first exception, and every
  /// other task of the reactor is cancelled too, however unrelated. That includes tasks spawned
  /// later in the same call, work sent with `run_on`, and adverb's own background tasks: for
  /// example, every `transfer_engine` and `transfer_peer` on this reactor closes. To keep a failure
  /// local, catch the exception inside the task.
  ///
  /// The reactor remains usable. Keep calling `run_ready` so that the cancelled tasks can finish.
  /// Tasks that are spawned on the reactor after the rethrow run normally.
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
/// A number that distinguishes this thread's reactor from the thread's earlier reactors.
[[nodiscard]] std::uint64_t serial_of_this_reactor() noexcept;
}  // namespace detail

}  // namespace adverb
