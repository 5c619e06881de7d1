#include <adverb/verbs/internal/sigpipe_guard.hpp>

#include <csignal>
#include <ctime>

namespace adverb::detail {
namespace {

sigset_t only_sigpipe() noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  return signals;
}

}  // namespace

bool sigpipe_guard::block() noexcept {
  const sigset_t signals = only_sigpipe();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  return sigismember(&before, SIGPIPE) == 0;
}

void sigpipe_guard::drop_and_unblock() noexcept {
  const sigset_t signals = only_sigpipe();
  const timespec at_once{};
  sigtimedwait(&signals, nullptr, &at_once);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace adverb::detail
