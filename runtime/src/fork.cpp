#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>

#include "event_loop.hpp"

#include <pthread.h>

#include <mutex>
#include <shared_mutex>

namespace adverb::detail {
namespace {

struct fork_hooks {
  static fork_hooks& instance() noexcept {
    static never_destroyed<fork_hooks> hooks;
    return *hooks;
  }

  static void before_fork() noexcept {
    const std::scoped_lock no_new_delays{instance().gate};
    instance().delays.lock();
    instance().mutex.lock();
  }

  static void after_fork_in_parent() noexcept {
    instance().mutex.unlock();
    instance().delays.unlock();
  }

  /// A `shared_mutex` alone would let delays that overlap keep `fork` waiting for ever.
  std::mutex gate;
  std::shared_mutex delays;
  /// It is held across `fork`, so that the child's list is whole.
  std::mutex mutex;
  intrusive_list<fork_hook> list;
};

/// Changes only in a child, while that has one thread.
constinit std::uint32_t forks_since_start = 0;

constinit thread_local bool this_thread_delays = false;

void begin_delay() noexcept {
  const std::scoped_lock behind_any_fork{fork_hooks::instance().gate};
  fork_hooks::instance().delays.lock_shared();
  this_thread_delays = true;
}

void end_delay() noexcept {
  this_thread_delays = false;
  fork_hooks::instance().delays.unlock_shared();
}

}  // namespace

fork_hook::fork_hook(callback<> action) noexcept : action_(action) {
  [[maybe_unused]] static const int registered = ::pthread_atfork(
      &fork_hooks::before_fork, &fork_hooks::after_fork_in_parent, &run_all_in_child);
  fork_hooks& all = fork_hooks::instance();
  const std::scoped_lock lock{all.mutex};
  all.list.push_back(*this);
}

void fork_hook::disable() noexcept {
  const std::scoped_lock lock{fork_hooks::instance().mutex};
  unlink();
}

void fork_hook::run_all_in_child() noexcept {
  fork_hooks& all = fork_hooks::instance();
  all.mutex.unlock();
  // Only the thread that locked it could unlock it, and the child's has another id.
  std::construct_at(&all.delays);
  std::construct_at(&all.gate);
  ++forks_since_start;
  for (const fork_hook& each : all.list) each.action_();
  event_loop::on_fork_in_child();
}

fork_delay::fork_delay() noexcept { begin_delay(); }
fork_delay::~fork_delay() { end_delay(); }

fork_delay::pause::pause() noexcept : was_delaying_(this_thread_delays) {
  if (was_delaying_) end_delay();
}

fork_delay::pause::~pause() {
  if (was_delaying_) begin_delay();
}

std::uint32_t process_stamp::current_generation() noexcept { return forks_since_start; }

error inherited_error(literal operation) noexcept {
  return error{errc::closed, operation}
      .with_cause("it was made before fork(), and belongs to the parent process")
      .with_remedy("in the child, make a new reactor and new connections");
}

}  // namespace adverb::detail
