#include <csignal>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

bool is_blocked(int number) {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, number) == 1;
}

TASK_TEST_CASE("a signal is awaited whether it comes before or after the wait begins") {
  signal_set signals{SIGUSR1, SIGUSR2};
  std::raise(SIGUSR1);
  const result<int> early = co_await signals.next();
  CHECK(early.value() == SIGUSR1);

  const auto raise_later = []() -> task<> {
    co_await test::settle();
    std::raise(SIGUSR2);
  };
  const auto [late, raised] = co_await when_all(signals.next(), raise_later());
  CHECK(late.value() == SIGUSR2);
}

TASK_TEST_CASE("a wait for a signal that was stopped takes none") {
  signal_set signals{SIGUSR1};
  const result<int> none = co_await with_timeout(1ms, signals.next());
  CHECK(none.error().message() == "wait for a signal: timed out");
  std::raise(SIGUSR1);
  const result<int> stopped = co_await test::already_stopped(signals.next());
  CHECK(stopped == errc::cancelled);
  const result<int> next = co_await signals.next();
  CHECK(next.value() == SIGUSR1);
}

TEST_CASE("a signal set discards what was not taken, and unblocks only what it blocked") {
  const signal_set outer{SIGUSR1};
  {
    const signal_set inner{SIGUSR1, SIGUSR2};
    CHECK(is_blocked(SIGUSR2));
    std::raise(SIGUSR2);
  }
  CHECK(is_blocked(SIGUSR1));
  CHECK_FALSE(is_blocked(SIGUSR2));
}

TEST_CASE("a signal that cannot be awaited is refused, and nothing is left blocked") {
  for (const int number : {SIGKILL, SIGSTOP, 0, -1, 1000}) {
    CHECK_THROWS_AS((signal_set{SIGUSR1, number}), exception);
  }
  CHECK_FALSE(is_blocked(SIGUSR1));
}

TASK_TEST_CASE("a signal to the process is not lost to a pool thread that started earlier") {
  const result<bool> blocked_there = co_await run_blocking(is_blocked, SIGUSR1);
  REQUIRE(blocked_there.value());
  signal_set signals{SIGUSR1};
  ::kill(::getpid(), SIGUSR1);
  const result<int> next = co_await signals.next();
  CHECK(next.value() == SIGUSR1);
}

}  // namespace
}  // namespace adverb
