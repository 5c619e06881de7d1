#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

task<int> after_turns(int turns) {
  for (int i = 0; i < turns; ++i) co_await yield();
  co_return turns;
}

TASK_TEST_CASE("when_all gives every result in the order of its branches") {
  const auto boxed = []() -> task<std::unique_ptr<int>> { co_return std::make_unique<int>(7); };
  const auto [slow, box, nothing, failed] =
      co_await when_all(after_turns(3), boxed(), yield(), with_timeout(0s, test::forever()));
  CHECK(slow == 3);
  CHECK(*box == 7);
  CHECK(nothing == std::monostate{});
  CHECK(failed == errc::timed_out);
}

TASK_TEST_CASE("when_all runs its branches side by side") {
  bounded_queue<int> queue{1};
  const auto [popped, pushed] = co_await when_all(queue.pop(), queue.push(5));
  CHECK(pushed);
  CHECK(popped.value() == 5);
}

TASK_TEST_CASE("when_all takes a vector of any length") {
  for (const int count : {0, 1, 600}) {
    std::vector<task<int>> branches;
    std::vector<int> expected;
    for (int i = 0; i < count; ++i) {
      expected.push_back(i % 5);
      branches.push_back(after_turns(i % 5));
    }
    const std::vector<int> results = co_await when_all(std::move(branches));
    CHECK(results == expected);
  }
}

TASK_TEST_CASE("a stop request reaches every branch") {
  const auto race = co_await when_any(when_all(test::forever(), test::forever()), after_turns(3));
  const auto& [first, second] = std::get<0>(race.results);
  CHECK(first == errc::cancelled);
  CHECK(second == errc::cancelled);
}

TASK_TEST_CASE("a branch that throws is rethrown once the others were stopped and have ended") {
  int ended = 0;
  const auto slow_to_end = [&]() -> task<> {
    static_cast<void>(co_await test::forever());
    co_await after_turns(3);
    ++ended;
  };
  const auto all = co_await test::thrown_by(when_all(slow_to_end(), test::throw_next_turn("all")));
  CHECK(all == "all");
  CHECK(ended == 1);
  const auto any = co_await test::thrown_by(when_any(slow_to_end(), test::throw_next_turn("any")));
  CHECK(any == "any");
  CHECK(ended == 2);
}

TASK_TEST_CASE("when_any names the winner, stops the losers and waits for them") {
  const auto race = co_await when_any(test::forever(), after_turns(1), after_turns(5));
  CHECK(race.winner == 1);
  CHECK(std::get<0>(race.results) == errc::cancelled);
  CHECK(std::get<2>(race.results) == 5);
  const bool stopped = co_await stop_requested();
  CHECK_FALSE(stopped);
}

TASK_TEST_CASE("a loser's result that had arrived beats the late stop") {
  bounded_queue<int> queue{1};
  const auto push_and_win = [&]() -> task<bool> { co_return queue.try_push(9); };
  const auto race = co_await when_any(queue.pop(), push_and_win());
  CHECK(race.winner == 1);
  CHECK(std::get<0>(race.results).value() == 9);
}

}  // namespace
}  // namespace adverb
