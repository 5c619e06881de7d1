#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>

#include "event_loop.hpp"

#include <pthread.h>

#include <mutex>

namespace adverb::detail {
namespace {

struct fork_hooks {
  static fork_hooks& instance() noexcept {
    static never_destroyed<fork_hooks> hooks;
    return *hooks;
  }

  /// It is held across `fork`, so that the child's list is whole.
  std::mutex mutex;
  intrusive_list<fork_hook> list;
};

/// Changes only in a child, while that has one thread.
constinit std::uint32_t forks_since_start = 0;

}  // namespace

fork_hook::fork_hook(callback<> action) noexcept : action_(action) {
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { fork_hooks::instance().mutex.lock(); },
                       [] { fork_hooks::instance().mutex.unlock(); }, &run_all_in_child);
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
  ++forks_since_start;
  for (const fork_hook& each : all.list) each.action_();
  event_loop::on_fork_in_child();
}

std::uint32_t process_stamp::current_generation() noexcept { return forks_since_start; }

error inherited_error(literal operation) noexcept {
  return error{errc::closed, operation}
      .with_cause("it was made before fork(), and belongs to the parent process")
      .with_remedy("in the child, make a new reactor and new connections");
}

}  // namespace adverb::detail
