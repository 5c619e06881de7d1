#include <deque>
#include <map>
#include <random>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

struct recording_timer {
  recording_timer(int number, std::vector<int>& fired) : number(number), fired(fired) {}
  void record() { fired.push_back(number); }

  int number;
  std::vector<int>& fired;
  detail::timer timer{detail::callback<>::to<&recording_timer::record>(this)};
};

TASK_TEST_CASE("a sleep lasts at least its delay, counted from the await") {
  auto later = sleep_for(3ms);
  (co_await sleep_for(3ms)).value();
  const time_point started = now();
  const result<void> slept = co_await later;
  CHECK(slept);
  CHECK(now() - started >= 3ms);
}

TASK_TEST_CASE("the extreme delays neither overflow nor hang") {
  const result<void> shortest = co_await sleep_for(duration::min());
  const result<void> longest = co_await with_timeout(1ms, sleep_for(duration::max()));
  CHECK(shortest);
  CHECK(longest == errc::timed_out);
}

TASK_TEST_CASE("timers fire by deadline, then by start, whatever was restarted or cancelled") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random{seed};
    std::vector<int> fired;
    std::deque<recording_timer> timers;
    for (unsigned i = 0; i <= seed * 4; ++i) timers.emplace_back(static_cast<int>(i), fired);

    const time_point past = now() - 1s;
    std::multimap<time_point, int> model;
    for (std::size_t step = 0; step < timers.size() * 4; ++step) {
      recording_timer& chosen = timers[random() % timers.size()];
      std::erase_if(model, [&](const auto& entry) { return entry.second == chosen.number; });
      if (random() % 4 == 0) {
        chosen.timer.cancel();
      } else {
        const time_point deadline = past + duration{random() % 32};
        chosen.timer.start(deadline);
        model.emplace(deadline, chosen.number);
      }
    }
    (co_await sleep_for(0s)).value();

    std::vector<int> expected;
    expected.reserve(model.size());
    for (const auto& entry : model) expected.push_back(entry.second);
    CAPTURE(seed);
    CHECK(fired == expected);
  }
}

TASK_TEST_CASE("a timer that always restarts itself as due starves no coroutine") {
  struct restless {
    void again() {
      ++count;
      timer.start(now() - 1s);
    }
    int count = 0;
    detail::timer timer{detail::callback<>::to<&restless::again>(this)};
  } clock;
  clock.again();
  for (int i = 0; i < 100; ++i) co_await yield();
  CHECK((clock.count > 10 && clock.count <= 101));
}

TASK_TEST_CASE("coroutines that keep waking each other starve no timer") {
  semaphore ping{1};
  semaphore pong{0};
  const auto bounce = [](semaphore& from, semaphore& to) -> task<> {
    while (const auto acquired = co_await from.acquire()) to.release();
  };
  const auto race = co_await when_any(bounce(ping, pong), bounce(pong, ping), sleep_for(1ms));
  CHECK(race.winner == 2);
}

TASK_TEST_CASE("yield takes turns, and ignores a stop request") {
  std::vector<int> order;
  const auto take_turns = [&](int number) -> task<> {
    for (int i = 0; i < 2; ++i) {
      order.push_back(number);
      co_await yield();
    }
  };
  reactor::current().request_stop();
  co_await when_all(take_turns(1), take_turns(2));
  CHECK(order == std::vector{1, 2, 1, 2});
}

}  // namespace
}  // namespace adverb
