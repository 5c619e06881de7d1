#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

using pending = std::optional<result<void>>;

TASK_TEST_CASE("an event wakes all its waiters, outside set(), and stays set until reset") {
  event flag;
  pending first;
  pending second;
  test::start(flag.wait(), first);
  test::start(flag.wait(), second);
  co_await test::settle();
  flag.set();
  CHECK(flag.is_set());
  CHECK_FALSE(first.has_value());
  const result<void> while_set = co_await flag.wait();
  CHECK(while_set);

  flag.reset();
  co_await test::settle();
  CHECK(first.value());
  CHECK(second.value());
  const result<void> after_reset = co_await with_timeout(0s, flag.wait());
  CHECK(after_reset == errc::timed_out);
}

TASK_TEST_CASE("a stopped task takes nothing, even what is there") {
  semaphore permits{1};
  bounded_queue<int> queue{2};
  CHECK(queue.try_push(1));
  const auto acquired = co_await test::already_stopped(permits.acquire());
  const auto popped = co_await test::already_stopped(queue.pop());
  const auto pushed = co_await test::already_stopped(queue.push(2));
  CHECK(acquired == errc::cancelled);
  CHECK(popped == errc::cancelled);
  CHECK(pushed == errc::cancelled);
  CHECK(permits.available() == 1);
  CHECK(queue.size() == 1);
}

TASK_TEST_CASE("destroying an event, a semaphore or a queue fails its waiters as closed") {
  std::array<pending, 3> waits;
  std::optional<result<int>> popped;
  {
    event flag;
    semaphore permits{0};
    bounded_queue<int> empty{1};
    bounded_queue<int> full{1};
    CHECK(full.try_push(1));
    test::start(flag.wait(), waits[0]);
    test::start(permits.acquire(), waits[1]);
    test::start(full.push(2), waits[2]);
    test::start(empty.pop(), popped);
    co_await test::settle();
  }
  // This comes too late, and must not touch what is gone.
  reactor::current().request_stop();
  co_await test::settle();
  for (const pending& wait : waits) CHECK(wait.value() == errc::closed);
  CHECK(popped.value() == errc::closed);
}

TASK_TEST_CASE("a semaphore lets no small request overtake a large one") {
  semaphore permits{1};
  pending large;
  pending small;
  test::start(permits.acquire(3), large);
  test::start(permits.acquire(1), small);
  co_await test::settle();
  CHECK_FALSE(permits.try_acquire());
  permits.release(2);
  co_await test::settle();
  CHECK(large.value());
  CHECK_FALSE(small.has_value());
  permits.release(2);
  co_await test::settle();
  CHECK(small.value());
  CHECK(permits.available() == 1);
}

TASK_TEST_CASE("a cancelled acquire lets those behind it through") {
  semaphore permits{1};
  const auto [large, small] =
      co_await when_all(with_timeout(1ms, permits.acquire(2)), permits.acquire(1));
  CHECK(large == errc::timed_out);
  CHECK(small);
  CHECK(permits.available() == 0);
}

TASK_TEST_CASE("a mutex is held across suspensions, first come, first served") {
  mutex lock;
  std::vector<int> order;
  const auto visit = [&](int number) -> task<> {
    const auto held = co_await lock.lock();
    order.push_back(number);
    co_await yield();
    order.push_back(number);
  };
  co_await when_all(visit(1), visit(2), visit(3));
  CHECK(order == std::vector{1, 1, 2, 2, 3, 3});
}

TASK_TEST_CASE("a cancelled lock leaves the mutex with its holder") {
  mutex lock;
  std::optional<mutex::guard> held = lock.try_lock();
  REQUIRE(held.has_value());
  const auto second = co_await with_timeout(0s, lock.lock());
  CHECK(second.error().message() == "lock: timed out");
  CHECK_FALSE(lock.try_lock().has_value());
  held->unlock();
  held->unlock();
  const auto again = lock.try_lock();
  CHECK(again.has_value());
  CHECK_FALSE(lock.try_lock().has_value());
}

TEST_CASE("destroying a locked mutex asserts, as does a queue without room") {
  test::check_aborts("a locked mutex", [] {
    auto lock = std::make_unique<mutex>();
    const auto held = lock->try_lock();
    lock.reset();
  });
  test::check_aborts("room for one item", [] { const bounded_queue<int> queue{0}; });
}

TASK_TEST_CASE("a queue hands move-only items over in order, within its capacity") {
  bounded_queue<std::unique_ptr<int>> queue{3};
  std::size_t fullest = 0;
  const auto produce = [&]() -> task<> {
    for (int i = 0; i < 1000; ++i) {
      auto push = queue.push(std::make_unique<int>(i));
      (co_await push).value();
      fullest = std::max(fullest, queue.size());
    }
    queue.close();
  };
  int in_order = 0;
  const auto consume = [&]() -> task<> {
    while (const auto item = co_await queue.pop()) {
      if (**item == in_order) ++in_order;
    }
  };
  co_await when_all(produce(), consume());
  CHECK(in_order == 1000);
  CHECK(fullest == 3);
}

TEST_CASE("try_push leaves a refused item with its caller") {
  bounded_queue<std::shared_ptr<int>> queue{1};
  CHECK_FALSE(queue.try_pop().has_value());
  CHECK(queue.try_push(nullptr));
  auto item = std::make_shared<int>();
  const std::weak_ptr<int> witness = item;
  CHECK_FALSE(queue.try_push(std::move(item)));
  CHECK_FALSE(witness.expired());
}

TASK_TEST_CASE("a push or a pop that times out changes nothing") {
  bounded_queue<int> queue{1};
  const result<int> popped = co_await with_timeout(0s, queue.pop());
  CHECK(popped == errc::timed_out);
  CHECK(queue.try_push(1));
  const result<void> pushed = co_await with_timeout(0s, queue.push(2));
  CHECK(pushed == errc::timed_out);
  CHECK(queue.try_pop() == 1);
  CHECK(queue.size() == 0);
}

TASK_TEST_CASE("a closed queue refuses pushes and gives up what it holds") {
  bounded_queue<int> queue{1};
  CHECK(queue.try_push(1));
  pending waiting;
  test::start(queue.push(2), waiting);
  co_await test::settle();
  queue.close();
  const auto [first, second, pushed] = co_await when_all(queue.pop(), queue.pop(), queue.push(3));
  CHECK(waiting.value() == errc::closed);
  CHECK(first.value() == 1);
  CHECK(second == errc::closed);
  CHECK(pushed == errc::closed);
}

}  // namespace
}  // namespace adverb
