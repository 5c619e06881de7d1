#include <sys/syscall.h>

#include <functional>
#include <memory>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// A poller that logs its calls as p, a and d, and asks `has_work` in each poll.
struct scripted_poller final : poller {
  scripted_poller() { reactor::current().add_poller(*this); }

  bool poll() noexcept override {
    log('p');
    ++polls;
    return has_work();
  }

  void arm() noexcept override {
    log('a');
    ++arms;
    armed = true;
  }

  void disarm() noexcept override {
    log('d');
    armed = false;
  }

  void log(char call) {
    if (logged < calls.size() - 1) calls[logged++] = call;
  }

  std::function<bool()> has_work = [] { return false; };
  std::array<char, 256> calls{};
  std::size_t logged = 0;
  long polls = 0;
  long arms = 0;
  bool armed = false;
};

/// Waits with a timer and a descriptor pending, and exits after many polls without a system call.
test::child_outcome idle_without_system_calls(wait_policy policy) {
  const auto idle = []() -> task<> {
    const test::pipe_ends pipe;
    scripted_poller source;
    source.has_work = [&source] {
      if (source.polls == 1000) test::forbid_system_calls();
      if (source.polls == 100'000) ::syscall(SYS_exit_group, 42);
      return source.polls <= 1000;
    };
    co_await when_all(readable(pipe.reader.get()), test::forever());
  };
  return test::run_in_child(
      [&] { test::run(idle, {.wait = policy, .backend = backend_kind::io_uring}); });
}

TEST_CASE("every policy notices timers, descriptors and mail") {
  const auto body = []() -> task<> {
    const test::pipe_ends pipe;
    event mailed;
    const std::jthread other{[&, mail = reactor::current().mailbox()] {
      std::this_thread::sleep_for(2ms);
      pipe.put();
      std::this_thread::sleep_for(2ms);
      mail.post([&] { mailed.set(); });
    }};
    const auto [slept, ready, waited] =
        co_await when_all(sleep_for(1ms), readable(pipe.reader.get()), mailed.wait());
    CHECK(slept);
    CHECK(ready);
    CHECK(waited);
  };
  for (const auto policy : {wait_policy::adaptive, wait_policy::busy, wait_policy::sleep}) {
    test::run(body, {.wait = policy});
  }
}

TEST_CASE("a busy reactor makes no system call while it waits") {
  CHECK(idle_without_system_calls(wait_policy::busy).exit_code == 42);
  // The filter does catch one.
  CHECK(idle_without_system_calls(wait_policy::sleep).signal == SIGSYS);
}

TEST_CASE("an idle reactor sleeps, however far off its next timer is") {
  for (const duration delay : {duration{1h}, duration::max()}) {
    const auto body = [delay]() -> task<long> {
      scripted_poller source;
      const test::pipe_ends pipe;
      const std::jthread other{[&] {
        std::this_thread::sleep_for(30ms);
        pipe.put();
      }};
      co_await when_any(sleep_for(delay), readable(pipe.reader.get()));
      co_return source.arms;
    };
    CHECK(test::run(body, {.wait = wait_policy::sleep}) < 10);
    CHECK(test::run(body, {.wait = wait_policy::adaptive}) < 10);
  }
}

TEST_CASE("a reactor arms a poller, polls it once more, sleeps, and disarms it") {
  const auto body = []() -> task<std::string> {
    scripted_poller source;
    while (source.arms == 0) (co_await sleep_for(5ms)).value();
    co_return source.calls.data();
  };
  const std::string calls = test::run(body, {.wait = wait_policy::sleep});
  CAPTURE(calls);
  CHECK(calls.find("papd") != std::string::npos);
}

TEST_CASE("work that arrives just before arming is found without a wake-up") {
  const auto body = []() -> task<int> {
    event found;
    scripted_poller source;
    source.has_work = [&] {
      if (source.armed) found.set();
      return source.armed;
    };
    int rounds = 0;
    for (; rounds < 100; found.reset()) {
      const result<void> waited = co_await found.wait();
      if (waited) ++rounds;
    }
    co_return rounds;
  };
  CHECK(test::run(body, {.wait = wait_policy::sleep}) == 100);
  CHECK(test::run(body, {.wait = wait_policy::adaptive}) == 100);
}

TEST_CASE("the adaptive policy does not sleep while spinning finds work") {
  const auto body = []() -> task<long> {
    event found;
    scripted_poller source;
    source.has_work = [&] {
      if (source.polls % 100 == 0) found.set();
      return found.is_set();
    };
    for (int i = 0; i < 20; ++i, found.reset()) (co_await found.wait()).value();
    co_return source.arms;
  };
  CHECK(test::run(body, {.wait = wait_policy::adaptive, .spin_limit = 1h}) == 0);
}

TEST_CASE("the adaptive policy stops spinning when that does not pay") {
  const auto body = []() -> task<int> {
    event found;
    scripted_poller source;
    // Work comes only once the reactor gives up the core, as from a peer that shares it.
    source.has_work = [&] {
      if (source.armed) found.set();
      return source.armed;
    };
    int spins = 0;
    for (int i = 0; i < 500; ++i, found.reset()) {
      const long before = source.polls;
      (co_await found.wait()).value();
      if (source.polls - before > 8) ++spins;
    }
    co_return spins;
  };
  const int spins = test::run(body, {.wait = wait_policy::adaptive, .spin_limit = 1ms});
  CHECK(spins > 0);
  CHECK(spins < 20);
}

TEST_CASE("a poller added in the last poll before a sleep is not slept on unarmed") {
  const auto body = []() -> task<bool> {
    event late_one_armed;
    std::unique_ptr<scripted_poller> late;
    scripted_poller early;
    early.has_work = [&] {
      if (early.armed && !late) late = std::make_unique<scripted_poller>();
      if (late && late->armed) late_one_armed.set();
      return false;
    };
    const result<void> waited = co_await late_one_armed.wait();
    co_return waited.has_value();
  };
  CHECK(test::run(body, {.wait = wait_policy::sleep}));
}

TASK_TEST_CASE("a timer that is due fires within a few turns, though a poller keeps finding work") {
  scripted_poller source;
  int polls = 0;
  source.has_work = [&] { return ++polls > 0; };
  for (int i = 0; i < 40; ++i) {
    polls = 0;
    (co_await sleep_for(duration::zero())).value();
    CHECK(polls <= 5);
  }
}

TASK_TEST_CASE("one poller may destroy another in its poll") {
  auto before = std::make_unique<scripted_poller>();
  scripted_poller destroyer;
  auto after = std::make_unique<scripted_poller>();
  scripted_poller last;
  destroyer.has_work = [&] {
    before.reset();
    after.reset();
    return false;
  };
  co_await test::settle();
  CHECK(before == nullptr);
  CHECK(last.polls > 0);
}

TEST_CASE("a poller may outlive its reactor and join the next, but joins only once") {
  std::optional<scripted_poller> source;
  {
    const reactor first;
    source.emplace();
  }
  test::check_aborts("a poller is added once", [&] {
    reactor twice;
    twice.add_poller(*source);
    twice.add_poller(*source);
  });
  reactor second;
  second.add_poller(*source);
  const long before = source->polls;
  second.run(test::settle());
  CHECK(source->polls > before);
}

}  // namespace
}  // namespace adverb
