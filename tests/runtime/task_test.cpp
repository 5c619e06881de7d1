#include <cstdint>
#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

task<int> twice(int value) { co_return 2 * value; }

[[gnu::noinline]] std::intptr_t stack_position() {
  return reinterpret_cast<std::intptr_t>(__builtin_frame_address(0));
}

task<std::intptr_t> stack_position_at_once() { co_return stack_position(); }

task<std::intptr_t> stack_position_next_turn() {
  co_await yield();
  co_return stack_position();
}

/// How far apart on the stack `count` awaits of `child()` ran.
task<std::intptr_t> stack_spread(task<std::intptr_t> (*child)(), int count) {
  const std::intptr_t first = co_await child();
  std::intptr_t spread = 0;
  for (int i = 0; i < count; ++i) {
    const std::intptr_t position = co_await child();
    spread = std::max(spread, std::abs(position - first));
  }
  co_return spread;
}

/// Another library's coroutine, which starts at once and frees itself.
struct foreign_coroutine {
  struct promise_type {
    foreign_coroutine get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

TASK_TEST_CASE("a task runs only once it is awaited") {
  bool ran = false;
  const auto body = [&]() -> task<> {
    ran = true;
    co_return;
  };
  task<> work = body();
  co_await test::settle();
  CHECK_FALSE(ran);
  co_await work;
  CHECK(ran);
}

TEST_CASE("a task that is never awaited frees its arguments, and needs no reactor") {
  const auto body = [](std::shared_ptr<int> /*held*/) -> task<> { co_return; };
  const auto held = std::make_shared<int>();
  task<> work = body(held);
  CHECK(held.use_count() == 2);
  work = body(nullptr);
  CHECK(held.use_count() == 1);
}

TASK_TEST_CASE("a task gives a move-only value, or its exception") {
  const auto make = []() -> task<std::unique_ptr<int>> {
    const int value = co_await twice(21);
    co_return std::make_unique<int>(value);
  };
  const std::unique_ptr<int> made = co_await make();
  CHECK(*made == 42);
  const std::string thrown = co_await test::thrown_by(test::throw_next_turn("broken"));
  CHECK(thrown == "broken");
}

TASK_TEST_CASE("a frame too large for the pool works like any other") {
  const auto large = []() -> task<int> {
    std::array<int, 1 << 14> numbers{};
    numbers.back() = 7;
    co_await yield();
    co_return numbers.back();
  };
  const int last = co_await large();
  CHECK(last == 7);
}

// The debug and asan presets are the hard cases: without optimization g++ makes no tail calls.
TASK_TEST_CASE("a million awaits that finish at once use constant stack") {
  const std::intptr_t spread = co_await stack_spread(stack_position_at_once, 1'000'000);
  CHECK(spread < 16384);
}

TASK_TEST_CASE("a loop of awaits that suspend uses constant stack") {
  const std::intptr_t spread = co_await stack_spread(stack_position_next_turn, 10'000);
  CHECK(spread < 16384);
}

TASK_TEST_CASE("awaits that finish at once let timers and other tasks run") {
  std::optional<result<void>> slept;
  test::start(sleep_for(0s), slept);
  int awaits = 0;
  for (; !slept && awaits < 10'000; ++awaits) co_await twice(1);
  CHECK(slept.has_value());

  event open;
  open.set();
  slept.reset();
  test::start(sleep_for(0s), slept);
  for (awaits = 0; !slept && awaits < 10'000; ++awaits) (co_await open.wait()).value();
  CHECK(slept.has_value());
}

TASK_TEST_CASE("another library's coroutine can await tasks and operations") {
  event done;
  int answer = 0;
  const auto foreign = [&]() -> foreign_coroutine {
    const result<void> slept = co_await with_timeout(1h, sleep_for(0s));
    slept.value();
    answer = co_await twice(21);
    done.set();
  };
  foreign();
  (co_await done.wait()).value();
  CHECK(answer == 42);
}

TEST_CASE("destroying a running task asserts") {
  test::check_aborts("a running task must not be destroyed", [] {
    test::run([]() -> task<> {
      auto running = std::make_unique<task<>>(test::throw_next_turn("never reached"));
      const auto foreign = [&]() -> foreign_coroutine {
        task<>& work = *running;
        co_await work;
      };
      foreign();
      running.reset();
      co_return;
    });
  });
}

TEST_CASE("awaiting a task twice asserts") {
  test::check_aborts("a task is awaited once", [] {
    test::run([]() -> task<> {
      task<int> work = twice(1);
      co_await work;
      co_await work;
    });
  });
}

#if __GNUC__ == 12 && __GNUC_MINOR__ < 3 && !defined(__clang__)
task<> await_in_a_condition() {
  if (co_await twice(1)) co_return;
}

TEST_CASE("a coroutine that g++ 12 miscompiles aborts with advice") {
  test::check_aborts("g++ 12 miscompiled", [] { test::run(await_in_a_condition); });
}

// Other compilers warn of this.
task<result<void>> forget_to_return() { ADVERB_CO_TRY(co_await sleep_for(0s)); }

TEST_CASE("a task that ends without its value aborts with advice") {
  test::check_aborts("co_return", [] { static_cast<void>(test::run(forget_to_return)); });
}
#endif

}  // namespace
}  // namespace adverb
