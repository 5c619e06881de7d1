#include "net/heap/failing_heap.hpp"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <new>
#include <vector>

namespace adverb::test {
namespace {

/// Counts the work that has begun and not ended.
struct open_work {
  task<> pause() {
    ++count;
    static_cast<void>(co_await sleep_for(1ms));
    --count;
  }

  std::atomic<int> count = 0;
};

task<bool> fail_during(heap_fault fault, task<> work, const open_work& open) {
  fault.begin_here();
  try {
    co_await work;
  } catch (const std::bad_alloc&) {
    CHECK_UNARY(heap_fault::end());
  }
  const bool any_failed = heap_fault::end();
  CHECK(open.count == 0);
  co_return any_failed;
}

/// `work` may throw `std::bad_alloc`, but only once all that it started has ended.
void check_joins(const std::function<task<>(open_work&)>& work) {
  const int trials = for_each_fault([&](heap_fault fault) {
    open_work open;
    return reactor{}.run(fail_during(fault, work(open), open));
  });
  CHECK(trials > 0);
}

TEST_CASE("when_all and when_any join the branches that they had started") {
  check_joins([](open_work& open) -> task<> {
    co_await when_all(open.pause(), open.pause(), open.pause());
    std::vector<task<>> many;
    while (many.size() < 6) many.push_back(open.pause());
    co_await when_any(when_all(std::move(many)), open.pause());
  });
}

TEST_CASE("a call on another reactor or the pool is waited for, even if it is stopped") {
  const reactor_group other{{.count = 1}};
  submit(other[0], subject_to_failures).get();
  check_joins([&other](open_work& open) -> task<> {
    const auto remote = [&open] { return shield(1h, open.pause()); };
    co_await when_any(run_on(other[0], remote), yield());
    const auto blocking = [&open] {
      ++open.count;
      std::this_thread::sleep_for(2ms);
      --open.count;
    };
    co_await when_any(run_blocking(blocking), sleep_for(1ms));
  });
}

TEST_CASE("a file is read with any allocation failing") {
  const file_descriptor zeros{::open("/dev/zero", O_RDONLY | O_CLOEXEC)};
  check_joins([&zeros](open_work&) -> task<> {
    std::array<std::byte, 64> block{};
    static_cast<void>(co_await read_at(zeros.get(), block, 0));
  });
}

TEST_CASE("a reactor that has used the pool needs no memory to go") {
  std::optional<reactor> own{std::in_place};
  must(own->run(run_blocking([] {})));
  heap_fault{0, heap_fault::kind::from_then_on}.begin_here();
  own.reset();
  CHECK_FALSE(heap_fault::end());
}

TEST_CASE("an error keeps its code, and the parts that there was memory for") {
  const error failure = error{errc::refused, "connect to"}.with_peer("there");
  heap_fault{0, heap_fault::kind::from_then_on}.begin_here();
  const error same = failure.with_cause("{} of them", 100'000)
                         .with_remedy("wait")
                         .with_attachment(std::array<int, 64>{});
  CHECK_UNARY(heap_fault::end());
  CHECK(same.message() == "connect to there: refused");
}

TEST_CASE("an attachment that is replaced goes, even without memory for the new one") {
  const error failure = error{errc::disconnected}.with_attachment(not_executed{});
  heap_fault{0, heap_fault::kind::from_then_on}.begin_here();
  const error cleared = failure.with_attachment(std::any{});
  const error replaced = failure.with_attachment(std::array<int, 64>{});
  CHECK_UNARY(heap_fault::end());
  for (const error& each : {cleared, replaced}) {
    CHECK(each == errc::disconnected);
    CHECK(each.attachment<not_executed>() == nullptr);
  }
}

}  // namespace
}  // namespace adverb::test
