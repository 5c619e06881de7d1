#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// Succeeds only after it was asked to stop, like an operation that was already under way.
task<result<int>> succeed_late() {
  const result<void> slept = co_await test::forever();
  co_return slept == errc::cancelled ? 1 : 0;
}

TASK_TEST_CASE("a stop request reaches the innermost await, and stays") {
  const bool before = co_await stop_requested();
  CHECK_FALSE(before);
  reactor::current().mailbox().post([] { reactor::current().request_stop(); });
  const result<int> inner = co_await succeed_late();
  CHECK(inner.value() == 1);
  const bool after = co_await stop_requested();
  CHECK(after);
  const result<void> later = co_await test::forever();
  CHECK(later == errc::cancelled);
}

TASK_TEST_CASE("with_timeout gives what its work gives in time") {
  const result<void> slept = co_await with_timeout(1h, sleep_for(1ms));
  CHECK(slept);
  const result<void> unlimited = co_await with_timeout(duration::max(), sleep_for(1ms));
  CHECK(unlimited);
}

TASK_TEST_CASE("with_timeout names the operation that timed out, and leaves its caller running") {
  const time_point started = now();
  const result<void> slept = co_await with_timeout(2ms, test::forever());
  CHECK(now() - started >= 2ms);
  CHECK(slept.error().message() == "sleep: timed out");
  const bool stopped = co_await stop_requested();
  CHECK_FALSE(stopped);
}

TASK_TEST_CASE("a limit that has passed already still lets ready work succeed") {
  semaphore permits{1};
  const result<void> first = co_await with_timeout(-1s, permits.acquire());
  const result<void> second = co_await with_timeout(-1s, permits.acquire());
  CHECK(first);
  CHECK(second == errc::timed_out);
}

TASK_TEST_CASE("a result that arrives in spite of the timeout is returned") {
  const result<int> late = co_await with_timeout(0s, succeed_late());
  CHECK(late.value() == 1);

  const auto fail_late = []() -> task<result<void>> {
    static_cast<void>(co_await test::forever());
    co_return error{errc::effect_unknown};
  };
  const result<void> failed = co_await with_timeout(0s, fail_late());
  CHECK(failed == errc::effect_unknown);
}

TASK_TEST_CASE("a stop from outside with_timeout is cancelled, not timed out") {
  const auto race = co_await when_any(with_timeout(1h, test::forever()), yield());
  CHECK(std::get<0>(race.results) == errc::cancelled);
  const auto before = co_await test::already_stopped(with_timeout(0s, test::forever()));
  CHECK(before == errc::cancelled);
}

TASK_TEST_CASE("the shorter of two nested timeouts ends the work") {
  const auto outer = co_await with_timeout(1ms, with_timeout(1h, test::forever()));
  const auto inner = co_await with_timeout(1h, with_timeout(1ms, test::forever()));
  CHECK(outer == errc::timed_out);
  CHECK(inner == errc::timed_out);
}

TASK_TEST_CASE("an exception passes with_timeout, and the caller can still be stopped") {
  const auto broken = []() -> task<result<void>> {
    co_await test::throw_next_turn("broken");
    co_return {};
  };
  const std::string thrown = co_await test::thrown_by(with_timeout(1h, broken()));
  CHECK(thrown == "broken");
  reactor::current().request_stop();
  const bool stopped = co_await stop_requested();
  CHECK(stopped);
}

TASK_TEST_CASE("shield lets clean-up finish in a stopped task, which stays stopped") {
  reactor::current().request_stop();
  const result<void> cleaned = co_await shield(1h, sleep_for(1ms));
  CHECK(cleaned);
  const bool stopped = co_await stop_requested();
  CHECK(stopped);
}

TASK_TEST_CASE("shield passes a stop request on after its grace, and makes none itself") {
  const result<void> unstopped = co_await shield(1us, sleep_for(2ms));
  CHECK(unstopped);

  const time_point started = now();
  const auto race = co_await when_any(shield(2ms, test::forever()), yield());
  CHECK(std::get<0>(race.results) == errc::cancelled);
  CHECK(now() - started >= 2ms);
}

TASK_TEST_CASE("a timeout works inside a shield") {
  const auto slept = co_await test::already_stopped(shield(1h, with_timeout(1ms, test::forever())));
  CHECK(slept == errc::timed_out);
}

}  // namespace
}  // namespace adverb
