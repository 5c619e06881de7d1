#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

constexpr int very_deep = 200'000;

enum class pause_at : std::uint8_t { no_level, the_bottom, every_level };

task<int> count_levels(int left, pause_at pause) {
  if (pause == pause_at::every_level || (pause == pause_at::the_bottom && left == 0))
    co_await yield();
  if (left == 0) co_return 0;
  const int below = co_await count_levels(left - 1, pause);
  co_return below + 1;
}

template <class Work>
task<> at_depth(int left, Work& work) {
  if (left == 0) {
    co_await work();
  } else {
    co_await at_depth(left - 1, work);
  }
}

TASK_TEST_CASE("tasks nest 200,000 deep, wherever they suspend") {
  for (const pause_at pause : {pause_at::no_level, pause_at::the_bottom, pause_at::every_level}) {
    const int levels = co_await count_levels(very_deep, pause);
    CHECK(levels == very_deep);
  }
}

TASK_TEST_CASE("no other task runs between an await and the start of a deeply nested task") {
  bool other_ran = false;
  reactor::current().spawn([&]() -> task<> {
    other_ran = true;
    co_return;
  });
  auto look = [&]() -> task<> {
    CHECK_FALSE(other_ran);
    co_await test::settle();
  };
  co_await at_depth(very_deep, look);
  CHECK(other_ran);
}

TASK_TEST_CASE("a loop of tasks that finish at once lets others run, at every depth") {
  for (int depth = 0; depth < 800; ++depth) {
    bool other_ran = false;
    auto loop = [&]() -> task<> {
      reactor::current().spawn([&]() -> task<> {
        other_ran = true;
        co_return;
      });
      while (!other_ran) co_await count_levels(0, pause_at::no_level);
    };
    co_await at_depth(depth, loop);
    CHECK(other_ran);
  }
}

TASK_TEST_CASE("an exception comes up through deeply nested tasks") {
  auto fail = [] { return test::throw_next_turn("from the bottom"); };
  const std::string thrown = co_await test::thrown_by(at_depth(2000, fail));
  CHECK(thrown == "from the bottom");
}

/// Each level passes a stop request on in another way than the one above it.
task<result<void>> wait_below(int left, event& arrived) {
  if (left == 0) {
    arrived.set();
    co_return co_await test::forever();
  }
  task<result<void>> below = wait_below(left - 1, arrived);
  if (left % 3 == 0) co_return co_await with_timeout(std::chrono::hours{1}, std::move(below));
  if (left % 3 == 1) co_return co_await shield(duration::zero(), std::move(below));
  auto outcomes = co_await when_all(std::move(below));
  co_return std::get<0>(outcomes);
}

TASK_TEST_CASE("a wait below 200,000 timeouts, shields and branches is listed and stopped") {
  event arrived;
  auto look = [&]() -> task<> {
    (co_await arrived.wait()).value();
    const std::vector<outstanding_operation> waits = reactor::current().outstanding();
    CHECK(std::ranges::count(waits, "sleep", &outstanding_operation::kind) == 1);
  };
  const auto race = co_await when_any(wait_below(very_deep, arrived), look());
  CHECK(std::get<0>(race.results) == errc::cancelled);
}

task<int> one_more_than(task<int> inner, std::shared_ptr<int> /*held*/) {
  const int below = co_await inner;
  co_return below + 1;
}

TASK_TEST_CASE("200,000 tasks that each own the next are destroyed, whether they ran or not") {
  const auto held = std::make_shared<int>();
  for (const bool run : {false, true}) {
    {
      task<int> chain = count_levels(0, pause_at::the_bottom);
      for (int i = 0; i < very_deep; ++i) chain = one_more_than(std::move(chain), held);
      if (run) {
        const int levels = co_await chain;
        CHECK(levels == very_deep);
      }
    }
    CHECK(held.use_count() == 1);
  }
}

}  // namespace
}  // namespace adverb
