#include <sched.h>

#include <memory>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

cpu_set_t own_cpus() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

TEST_CASE("a group has one pinned reactor for each allowed CPU") {
  const cpu_set_t allowed = own_cpus();
  const reactor_group group;
  CHECK(std::cmp_equal(group.size(), CPU_COUNT(&allowed)));
  cpu_set_t used{};
  for (std::size_t i = 0; i < group.size(); ++i) {
    cpu_set_t one = submit(group[i], own_cpus).get();
    CHECK(CPU_COUNT(&one) == 1);
    CPU_OR(&used, &used, &one);
    CHECK(submit(group[i], [&group] { return group.current_index(); }).get() == i);
  }
  CHECK(CPU_EQUAL(&used, &allowed));
  CHECK_FALSE(group.current_index().has_value());
}

TEST_CASE("a group keeps to the affinity mask, whatever its size") {
  std::jthread{[] {
    cpu_set_t only{};
    CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &only);
    ::sched_setaffinity(0, sizeof only, &only);
    CHECK(reactor_group{}.size() == 1);
    const reactor_group three{{.count = 3}};
    const cpu_set_t last = submit(three[2], own_cpus).get();
    CHECK(CPU_EQUAL(&last, &only));
  }}.join();
  CHECK_THROWS_AS(reactor_group({.count = 1025}), exception);
}

TEST_CASE("a group with fewer or more reactors than CPUs leaves their places to the kernel") {
  const cpu_set_t allowed = own_cpus();
  for (const int count : {1, CPU_COUNT(&allowed) + 1}) {
    const reactor_group group{{.count = static_cast<std::size_t>(count)}};
    const cpu_set_t first = submit(group[0], own_cpus).get();
    CHECK(CPU_EQUAL(&first, &allowed));
  }
}

TEST_CASE("a group is pinned in turn to the CPUs that are named, which must be allowed") {
  const cpu_set_t allowed = own_cpus();
  std::vector<std::size_t> backwards;
  for (std::size_t cpu = CPU_SETSIZE; cpu-- > 0 && backwards.size() < 4;) {
    if (CPU_ISSET(cpu, &allowed)) backwards.push_back(cpu);
  }
  CHECK(reactor_group{{.cpus = {backwards[0]}}}.size() == 1);
  const reactor_group group{{.count = backwards.size() + 1, .cpus = backwards}};
  for (std::size_t i = 0; i < group.size(); ++i) {
    const cpu_set_t one = submit(group[i], own_cpus).get();
    CHECK(CPU_COUNT(&one) == 1);
    CHECK(CPU_ISSET(backwards[i % backwards.size()], &one));
  }
  CHECK_THROWS_WITH(reactor_group({.cpus = {SIZE_MAX}}), doctest::Contains("choose among CPUs"));
}

task<int> double_later(std::unique_ptr<int> value) {
  co_await yield();
  co_return 2 * *value;
}

TASK_TEST_CASE("run_on gives a function's value, a task's, or an exception, back home") {
  const reactor_group group{{.count = 1}};
  const std::thread::id home = std::this_thread::get_id();
  const auto there = co_await run_on(group[0], [] { return std::this_thread::get_id(); });
  CHECK(there.value() != home);
  CHECK(std::this_thread::get_id() == home);

  auto doubling = run_on(group[0], &double_later, std::make_unique<int>(21));
  const result<int> doubled = co_await doubling;
  CHECK(doubled.value() == 42);
  const result<void> failed =
      co_await run_on(group[0], []() -> result<void> { return error{errc::refused}; });
  CHECK(failed == errc::refused);
  const std::string thrown =
      co_await test::thrown_by(run_on(group[0], &test::throw_next_turn, "far"));
  CHECK(thrown == "far");
}

TASK_TEST_CASE("a stop request follows run_on to the other reactor") {
  const reactor_group group{{.count = 1}};
  bool ended = false;
  const auto wait = [&ended]() -> task<result<void>> {
    const result<void> slept = co_await test::forever();
    ended = true;
    co_return slept;
  };
  const result<void> late =
      co_await with_timeout(std::chrono::milliseconds{5}, run_on(group[0], wait));
  CHECK(late == errc::timed_out);
  CHECK(std::exchange(ended, false));
  const result<void> unstarted = co_await test::already_stopped(run_on(group[0], wait));
  CHECK(unstarted == errc::cancelled);
  CHECK_FALSE(ended);
}

TASK_TEST_CASE("work for a reactor that is gone fails as closed") {
  const mailbox gone = reactor_group{{.count = 1}}[0];
  const result<int> ran = co_await run_on(gone, [] { return 1; });
  CHECK(ran == errc::closed);
  CHECK_THROWS_AS(submit(gone, [] {}).get(), exception);
}

TEST_CASE("threads submit at once, and the reactors call each other") {
  const reactor_group group{{.count = 2}};
  int count = 0;  // Reactor 1's.
  const auto increment = [&count] { ++count; };
  const auto hop = [&]() -> task<> { (co_await run_on(group[1], increment)).value(); };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&] {
        for (int i = 0; i < 100; ++i) submit(group[0], hop).get();
      }};
    }
  }
  CHECK(submit(group[1], [&count] { return count; }).get() == 400);

  // ThreadSanitizer can't see an exception's reference count, so this thread lets go of it last.
  const auto thrown = submit(group[0], &test::throw_next_turn, "far").share();
  CHECK_THROWS_WITH(thrown.get(), "far");
  submit(group[0], [] {}).get();
}

TEST_CASE("a group that goes stops its tasks, and their futures are fulfilled") {
  std::future<result<void>> slept;
  {
    const reactor_group group{{.count = 1}};
    slept = submit(group[0], []() -> task<result<void>> { co_return co_await test::forever(); });
  }
  CHECK(slept.get() == errc::cancelled);
}

}  // namespace
}  // namespace adverb
