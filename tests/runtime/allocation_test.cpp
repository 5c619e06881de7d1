#include <cstdlib>
#include <memory>

#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// How many allocations a thousand rounds make, after a few that fill the pools.
template <class Round>
std::size_t steady_allocations(Round round) {
  return test::run([&]() -> task<std::size_t> {
    for (int i = 0; i < 10; ++i) co_await round();
    const std::size_t before = test::heap_allocations();
    for (int i = 0; i < 1000; ++i) co_await round();
    co_return test::heap_allocations() - before;
  });
}

task<result<int>> answer_next_turn() {
  co_await yield();
  co_return 42;
}

TEST_CASE("the allocation counter sees new, aligned new and malloc") {
  struct alignas(256) aligned {};
  const std::size_t before = test::heap_allocations();
  // Through volatile pointers, as a compiler may drop an allocation that nobody looks at.
  const int* volatile const plain = new int;
  const aligned* volatile const wide = new aligned;
  void* volatile const raw = std::malloc(1);
  const std::size_t made = test::heap_allocations() - before;
  delete plain;
  delete wide;
  std::free(raw);
  CHECK(made == 3);
}

TEST_CASE("a plain error allocates nothing") {
  const std::size_t before = test::heap_allocations();
  const result<int> failed = error::from_errno(EPIPE, "send").with_code(errc::closed);
  CHECK(test::heap_allocations() == before);
  CHECK(failed == errc::closed);
}

TEST_CASE("timers, semaphores and queues allocate nothing in steady state") {
  const std::size_t made = test::run([]() -> task<std::size_t> {
    semaphore permits{1};
    bounded_queue<int> queue{1};
    (co_await sleep_for(0s)).value();
    const std::size_t before = test::heap_allocations();
    for (int i = 0; i < 1000; ++i) {
      (co_await sleep_for(0s)).value();
      (co_await permits.acquire()).value();
      permits.release();
      (co_await queue.push(i)).value();
      (co_await queue.pop()).value();
    }
    co_return test::heap_allocations() - before;
  });
  CHECK(made == 0);
}

TEST_CASE("tasks, timeouts, races and scopes allocate nothing in steady state") {
  if (!test::frames_are_pooled) return test::skip("AddressSanitizer turns the frame pool off");
  CHECK(steady_allocations([]() -> task<> { (co_await answer_next_turn()).value(); }) == 0);
  CHECK(steady_allocations([]() -> task<> {
          const auto in_time = co_await with_timeout(1h, answer_next_turn());
          const auto late = co_await with_timeout(0s, sleep_for(1h));
          if (!in_time || late) FAIL("the wrong side won");
        }) == 0);
  CHECK(steady_allocations([]() -> task<> {
          co_await when_any(answer_next_turn(), sleep_for(1h));
          co_await when_all(answer_next_turn(), yield());
        }) == 0);
  CHECK(steady_allocations([]() -> task<> {
          co_await with_scope([](scope& children) -> task<> {
            children.spawn([]() -> task<> { co_await yield(); });
            co_return;
          });
        }) == 0);
}

}  // namespace
}  // namespace adverb
