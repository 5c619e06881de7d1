#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <csignal>
#include <system_error>
#include <utility>

namespace adverb::detail {

/// Starts a thread that takes no signal but those for its own faults.
/// Errors: out_of_resources.
template <class Thread, class... Args>
result<Thread> start_quiet_thread(Args&&... args) {
  // A thread inherits its creator's mask, so no signal can reach it even as it starts.
  struct signals_blocked : pinned {
    signals_blocked() noexcept {
      sigset_t all;
      sigfillset(&all);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  try {
    return Thread{std::forward<Args>(args)...};
  } catch (const std::system_error& refusal) {
    return shortage::of(resource::threads, "start a thread", refusal.code().value());
  }
}

}  // namespace adverb::detail
