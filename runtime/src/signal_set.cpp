#include <adverb/runtime/readiness.hpp>
#include <adverb/runtime/signal_set.hpp>

#include <sys/signalfd.h>

#include <cerrno>

namespace adverb {

signal_set::signal_set(std::initializer_list<int> signals) {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : signals) {
    if (number == SIGKILL || number == SIGSTOP || sigaddset(&wanted, number) != 0) {
      throw exception{error{errc::invalid_argument, "watch signals"}.with_cause(
          "{} is not a signal that can be awaited", number)};
    }
  }
  fd_ = file_descriptor{::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!fd_) throw exception{error::from_errno(errno, "watch signals")};

  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &wanted, &before);
  newly_blocked_ = wanted;
  for (const int number : signals) {
    if (sigismember(&before, number) == 1) sigdelset(&newly_blocked_, number);
  }
}

signal_set::~signal_set() {
  // A second Ctrl-C during an orderly shutdown must not kill the process at its very end.
  const timespec no_wait{};
  while (sigtimedwait(&newly_blocked_, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_UNBLOCK, &newly_blocked_, nullptr);
}

task<result<int>> signal_set::next() {
  const detail::activity doing{"wait for a signal"};
  co_await detail::describe_as{doing};
  for (;;) {
    const result<void> ready = co_await readable(fd_.get());
    if (!ready) co_return ready.error().with_operation("wait for a signal");
    signalfd_siginfo info{};
    if (::read(fd_.get(), &info, sizeof info) > 0) co_return static_cast<int>(info.ssi_signo);
  }
}

}  // namespace adverb
