#include <adverb/runtime/internal/wakeup.hpp>

#include <sys/epoll.h>

#include <semaphore>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// A plain epoll loop that drives a reactor. A lost wake-up hangs it.
class epoll_host {
 public:
  explicit epoll_host(std::uint32_t trigger) {
    epoll_event wanted{.events = EPOLLIN | trigger};
    REQUIRE(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, guest.fd(), &wanted) == 0);
    run_until_idle();
  }

  void run_until(const auto& done) {
    while (!done()) step(-1);
  }

  void run_until_idle() {
    while (step(0)) {
    }
  }

  bool step(int timeout_ms) {
    epoll_event ready{};
    if (TEMP_FAILURE_RETRY(::epoll_wait(epoll_.get(), &ready, 1, timeout_ms)) != 1) return false;
    guest.run_ready();
    return true;
  }

  reactor guest;

 private:
  file_descriptor epoll_{::epoll_create1(0)};
};

void with_each_trigger(void (*body)(epoll_host&)) {
  for (const bool edge_triggered : {false, true}) {
    CAPTURE(edge_triggered);
    epoll_host host{edge_triggered ? std::uint32_t{EPOLLET} : 0U};
    body(host);
  }
}

/// Has another thread call `ask` a thousand times, each time once the one before was answered.
/// `answer` is awaited on the reactor. Gives how many went unanswered.
int converse(epoll_host& host, const auto& ask, const auto& answer) {
  constexpr int rounds = 1000;
  std::binary_semaphore answered{0};
  int answers = 0;
  host.guest.spawn([&]() -> task<> {
    for (int i = 0; i < rounds; ++i) {
      const result<void> outcome = co_await answer();
      outcome.value();
      ++answers;
      answered.release();
    }
  });
  const std::jthread other{[&] {
    for (int i = 0; i < rounds; ++i) {
      ask();
      answered.acquire();
    }
  }};
  host.run_until([&] { return answers == rounds; });
  return rounds - answers;
}

TEST_CASE("work from a host's callback wakes the host, and does not run inside the call") {
  with_each_trigger([](epoll_host& host) {
    event go;
    int stage = 0;
    host.guest.spawn([&]() -> task<> {
      stage = 1;
      (co_await go.wait()).value();
      stage = 2;
      static_cast<void>(co_await test::forever());
      stage = 3;
    });
    CHECK(stage == 0);
    host.run_until_idle();
    go.set();
    CHECK(stage == 1);
    host.run_until_idle();
    host.guest.request_stop();
    CHECK(stage == 2);
    host.run_until_idle();
    CHECK(stage == 3);
  });
}

TEST_CASE("timers wake the host, a nearer one in spite of a farther one") {
  with_each_trigger([](epoll_host& host) {
    host.guest.spawn([]() -> task<> { static_cast<void>(co_await sleep_for(duration::max())); });
    host.run_until_idle();
    for (int i = 0; i < 20; ++i) {
      std::optional<result<void>> slept;
      test::start(sleep_for(i * 100us), slept);
      host.run_until([&] { return slept.has_value(); });
      CHECK(slept.value());
    }
  });
}

TEST_CASE("a timer wakes the host after a nearer one was cancelled") {
  with_each_trigger([](epoll_host& host) {
    std::optional<result<void>> nearer;
    test::start(sleep_for(5ms), nearer);
    host.run_until_idle();
    host.guest.request_stop();
    std::optional<result<void>> farther;
    test::start(sleep_for(10ms), farther);
    host.run_until([&] { return nearer && farther; });
    CHECK(farther.value());
  });
}

TEST_CASE("mail from another thread always wakes the host") {
  with_each_trigger([](epoll_host& host) {
    semaphore asked{0};
    const auto ask = [&, mail = host.guest.mailbox()] { mail.post([&] { asked.release(); }); };
    CHECK(converse(host, ask, [&] { return asked.acquire(); }) == 0);
  });
}

TEST_CASE("a pipe that a coroutine awaits always wakes the host") {
  with_each_trigger([](epoll_host& host) {
    const test::pipe_ends pipe;
    const auto answer = [&]() -> task<result<void>> {
      const result<void> ready = co_await readable(pipe.reader.get());
      pipe.take();
      co_return ready;
    };
    CHECK(converse(host, [&] { pipe.put(); }, answer) == 0);
  });
}

TEST_CASE("an eventfd that a coroutine awaits always wakes the host") {
  with_each_trigger([](epoll_host& host) {
    const detail::wakeup counter = detail::wakeup::create().value();
    const auto answer = [&]() -> task<result<void>> {
      const result<void> ready = co_await readable(counter.fd());
      counter.clear();
      co_return ready;
    };
    CHECK(converse(host, [&] { counter.signal(); }, answer) == 0);
  });
}

TEST_CASE("work that arrives just before each of the host's sleeps is never lost") {
  with_each_trigger([](epoll_host& host) {
    semaphore posted{0};
    int taken = 0;
    host.guest.spawn([&]() -> task<> {
      while (const auto acquired = co_await posted.acquire()) ++taken;
    });
    constexpr int rounds = 100'000;
    for (int i = 1; i <= rounds; ++i) {
      if (i % 2 == 0) {
        posted.release();
      } else {
        host.guest.mailbox().post([&] { posted.release(); });
      }
      host.run_until([&] { return taken == i; });
    }
    CHECK(taken == rounds);
  });
}

TEST_CASE("callback code starts a task, stops it, and gets its result in a callback") {
  with_each_trigger([](epoll_host& host) {
    std::vector<result<void>> results;
    const auto keep = [&results](result<void> outcome) { results.push_back(std::move(outcome)); };
    const task_handle quick = host.guest.start(sleep_for(1ms), keep);
    const task_handle slow = host.guest.start(test::forever(), keep);
    host.run_until([&] { return quick.finished(); });
    CHECK(results.at(0));
    CHECK(host.guest.outstanding().at(0).awaited_at.line() == __LINE__ - 3);

    quick.request_stop();
    slow.request_stop();
    host.guest.start(test::forever(), keep).request_stop();
    CHECK(results.size() == 1);
    host.run_until([&] { return results.size() == 3; });
    CHECK((results[1] == errc::cancelled && results[2] == errc::cancelled));

    const task_handle failing = host.guest.start(test::throw_next_turn("thrown"), [] {});
    CHECK_THROWS_WITH(host.run_until_idle(), "thrown");
    CHECK(failing.finished());
  });
}

TEST_CASE("run_ready does a bounded amount, and what is left over wakes the host again") {
  with_each_trigger([](epoll_host& host) {
    const test::pipe_ends pipe;
    constexpr int waiters = 1500;
    int woken = 0;
    for (int i = 0; i < waiters; ++i) {
      host.guest.spawn([&]() -> task<> {
        (co_await readable(pipe.reader.get())).value();
        ++woken;
      });
    }
    host.run_until_idle();
    pipe.put();
    host.step(-1);
    CHECK(woken < waiters);
    host.run_until([&] { return woken == waiters; });
  });
}

TEST_CASE("an idle reactor leaves the host asleep") {
  with_each_trigger([](epoll_host& host) {
    const test::pipe_ends pipe;
    host.guest.spawn(
        [&]() -> task<> { co_await when_any(readable(pipe.reader.get()), test::forever()); });
    int wakes = 0;
    while (wakes < 100 && host.step(20)) ++wakes;
    CHECK(wakes < 10);
    host.guest.request_stop();
    host.run_until_idle();
  });
}

TEST_CASE("run_ready rethrows what a task threw, and the reactor goes on") {
  with_each_trigger([](epoll_host& host) {
    host.guest.spawn(test::throw_next_turn("broken"));
    CHECK_THROWS_WITH(host.run_until_idle(), "broken");
    std::optional<result<void>> slept;
    test::start(sleep_for(0s), slept);
    host.run_until([&] { return slept.has_value(); });
    CHECK(slept.value());
  });
}

TEST_CASE("a host takes over the tasks that run() left behind") {
  with_each_trigger([](epoll_host& host) {
    std::optional<result<void>> slept;
    test::start(sleep_for(2ms), slept);
    host.guest.run(test::settle());
    host.run_until([&] { return slept.has_value(); });
    CHECK(slept.value());
  });
}

TEST_CASE("what waited before the host came still wakes it, and closes at once") {
  reactor guest;
  const test::pipe_ends pipe;
  socket_listener listener = test::listen_on_loopback();
  std::optional<result<void>> ready;
  test::start(readable(pipe.reader.get()), ready);
  CHECK(guest.run(with_timeout(1ms, listener.accept())) == errc::timed_out);

  const int fd = guest.fd();
  listener.close();
  CHECK(socket_listener::listen(listener.local_address()));
  while (test::becomes_readable(fd, 0ms)) guest.run_ready();
  pipe.put();
  while (!ready && test::becomes_readable(fd, 20s)) guest.run_ready();
  CHECK(ready.value());
}

}  // namespace
}  // namespace adverb
