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
    instance().delays.lock();
    instance().mutex.lock();
  }

  static void after_fork_in_parent() noexcept {
    instance().mutex.unlock();
    instance().delays.unlock();
  }

  std::shared_mutex delays;
  /// It is held across `fork`, so that the child's list is whole.
  std::mutex mutex;
  intrusive_list<fork_hook> list;
};

/// Changes only in a child, while that has one thread.
constinit std::uint32_t forks_since_start = 0;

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
  ++forks_since_start;
  for (const fork_hook& each : all.list) each.action_();
  event_loop::on_fork_in_child();
}

fork_delay::fork_delay() noexcept { fork_hooks::instance().delays.lock_shared(); }
fork_delay::~fork_delay() { fork_hooks::instance().delays.unlock_shared(); }

std::uint32_t process_stamp::current_generation() noexcept { return forks_since_start; }

error inherited_error(literal operation) noexcept {
  return error{errc::closed, operation}
      .with_cause("it was made before fork(), and belongs to the parent process")
      .with_remedy("in the child, make a new reactor and new connections");
}

}  // namespace adverb::detail
