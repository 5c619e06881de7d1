#include <memory>
#include <utility>

#include "support/test.hpp"

namespace adverb {
namespace {

/// Gives `outcome` after a real suspension.
template <class T>
task<result<T>> later(result<T> outcome) {
  co_await yield();
  co_return outcome;
}

task<result<std::unique_ptr<int>>> boxed(int value) {
  co_await yield();
  if (value < 0) co_return error{errc::out_of_range}.with_cause("{} is negative", value);
  co_return std::make_unique<int>(value);
}

task<result<int>> sum(int left, int right, int* steps) {
  ADVERB_CO_TRY(const auto first, co_await boxed(left));
  ++*steps;
  std::unique_ptr<int> second;
  ADVERB_CO_TRY(second, co_await boxed(right));
  ++*steps;
  co_return *first + *second;
}

TEST_CASE("ADVERB_CO_TRY gives each value, and returns the first error whole") {
  int steps = 0;
  CHECK(test::run([&] { return sum(3, 4, &steps); }).value() == 7);
  CHECK(std::exchange(steps, 0) == 2);

  const result<int> second = test::run([&] { return sum(3, -4, &steps); });
  CHECK(second == errc::out_of_range);
  CHECK(second.error().message().find("-4 is negative") != std::string::npos);
  CHECK(std::exchange(steps, 0) == 1);

  const result<int> first = test::run([&] { return sum(-3, -4, &steps); });
  CHECK(first.error().message().find("-3 is negative") != std::string::npos);
  CHECK(steps == 0);
}

// With `if (!co_await x)` and no other variable, g++ 12.2 would never run this body.
task<result<void>> nothing_but_a_try(result<void> outcome) {
  ADVERB_CO_TRY(co_await later(outcome));
  co_return errc::aborted;
}

TEST_CASE("ADVERB_CO_TRY works in a coroutine that has no variable of its own") {
  CHECK(test::run([] { return nothing_but_a_try({}); }) == errc::aborted);
  CHECK(test::run([] { return nothing_but_a_try({errc::refused}); }) == errc::refused);
}

template <class T>
task<result<T>> last_of(std::vector<result<T>> outcomes, bool checks) {
  T last{};
  for (const result<T>& each : outcomes) {
    if (checks)
      ADVERB_CO_TRY(co_await later(each));
    else
      continue;
    ADVERB_CO_TRY(last, each);
  }
  co_return last;
}

TEST_CASE("ADVERB_CO_TRY works in a template, a loop and the arm of an if, and copies a name") {
  const std::vector<result<std::string>> good{"one", "two"};
  const std::vector<result<std::string>> bad{"one", error{errc::closed}, "three"};
  CHECK(test::run([&] { return last_of(good, true); }).value() == "two");
  CHECK(test::run([&] { return last_of(bad, true); }) == errc::closed);
  CHECK(test::run([&] { return last_of(bad, false); }).value().empty());
}

task<result<void>> fail_while_holding(mutex* lock, std::shared_ptr<int>* counted) {
  ADVERB_CO_TRY(const mutex::guard held, co_await lock->lock());
  ADVERB_CO_TRY(const auto copy, co_await later<std::shared_ptr<int>>(*counted));
  ADVERB_CO_TRY(co_await later<std::shared_ptr<int>>(*counted));
  CHECK(counted->use_count() == 2);
  const result<std::unique_ptr<int>> move_only = co_await boxed(-1);
  ADVERB_CO_TRY(move_only);
  co_return {};
}

TASK_TEST_CASE("ADVERB_CO_TRY destroys what it holds once, as its coroutine returns") {
  mutex lock;
  auto counted = std::make_shared<int>();
  // The second branch would wait for ever if the first kept the lock until its task is destroyed.
  const auto [first, second] =
      co_await when_all(fail_while_holding(&lock, &counted), fail_while_holding(&lock, &counted));
  CHECK(first == errc::out_of_range);
  CHECK(second == errc::out_of_range);
  CHECK(counted.use_count() == 1);
}

TEST_CASE("ADVERB_TRY does the same in a plain function, and evaluates its expression once") {
  int calls = 0;
  const auto half = [&](int value) -> result<int> {
    ++calls;
    if (value % 2 != 0) return {errc::invalid_argument};
    return value / 2;
  };
  const auto eighth = [&](int value) -> result<int> {
    ADVERB_TRY(half(value));
    ADVERB_TRY(const int quarter, half(value / 2));
    ADVERB_TRY(const auto pair, result<std::pair<int, int>>{{quarter, 0}});
    return half(pair.first);
  };
  CHECK(eighth(16).value() == 2);
  CHECK(std::exchange(calls, 0) == 3);
  CHECK(eighth(6) == errc::invalid_argument);
  CHECK(std::exchange(calls, 0) == 2);
  CHECK(eighth(7) == errc::invalid_argument);
  CHECK(calls == 1);
}

}  // namespace
}  // namespace adverb
