#include <future>
#include <memory>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// Holds pool threads until it is opened.
struct gate {
  void pass() {
    mail.post([this] { entered.release(); });
    opened.wait();
  }

  mailbox mail = reactor::current().mailbox();
  semaphore entered{0};
  std::promise<void> opener;
  std::shared_future<void> opened = opener.get_future();
};

TASK_TEST_CASE("blocking work runs on another thread, and its caller resumes on its own") {
  const std::thread::id here = std::this_thread::get_id();
  const auto there = co_await run_blocking([] { return std::this_thread::get_id(); });
  CHECK(there.value() != here);
  CHECK(std::this_thread::get_id() == here);
}

TASK_TEST_CASE("blocking work gives nothing, a value, a result or an exception") {
  const result<void> nothing = co_await run_blocking([] {});
  CHECK(nothing);

  auto boxed = run_blocking([](std::unique_ptr<int> box) { return box; }, std::make_unique<int>(7));
  const result<std::unique_ptr<int>> box = co_await boxed;
  CHECK(*box.value() == 7);

  const result<int> failed =
      co_await run_blocking([]() -> result<int> { return error{errc::name_not_found}; });
  CHECK(failed == errc::name_not_found);

  const std::string thrown =
      co_await test::thrown_by(run_blocking([] { throw std::runtime_error{"broken"}; }));
  CHECK(thrown == "broken");
}

TASK_TEST_CASE("blocking work that has begun is waited for in spite of a stop") {
  gate held;
  std::optional<result<void>> outcome;
  test::start(run_blocking([&] { held.pass(); }), outcome);
  (co_await held.entered.acquire()).value();
  reactor::current().request_stop();
  co_await test::settle();
  CHECK_FALSE(outcome.has_value());
  held.opener.set_value();
  while (!outcome) (co_await shield(1h, sleep_for(1ms))).value();
  CHECK(outcome.value());
}

TASK_TEST_CASE("sixteen jobs run at once, and one that is stopped behind them never runs") {
  gate held;
  const auto pass = [&] { held.pass(); };
  std::vector<task<result<void>>> jobs;
  jobs.reserve(16);
  for (int i = 0; i < 16; ++i) jobs.push_back(run_blocking(pass));
  bool ran = false;
  const auto queue_one_more = [&]() -> task<result<void>> {
    (co_await held.entered.acquire(16)).value();
    const result<void> queued = co_await with_timeout(5ms, run_blocking([&] { ran = true; }));
    held.opener.set_value();
    co_return queued;
  };
  const auto [passed, queued] = co_await when_all(when_all(std::move(jobs)), queue_one_more());
  CHECK(std::ranges::count_if(passed, &result<void>::has_value) == 16);
  CHECK(queued == errc::timed_out);

  const auto stopped = co_await test::already_stopped(run_blocking([&] { ran = true; }));
  CHECK(stopped == errc::cancelled);
  CHECK_FALSE(ran);
}

TEST_CASE("the pool's threads end with the last reactor that used them") {
  std::weak_ptr<int> of_the_pool_thread;
  test::run([&]() -> task<> {
    const auto note_thread = [&] {
      static thread_local const auto own = std::make_shared<int>();
      of_the_pool_thread = own;
    };
    (co_await run_blocking(note_thread)).value();
    CHECK_FALSE(of_the_pool_thread.expired());
  });
  CHECK(of_the_pool_thread.expired());
}

TEST_CASE("an abandoned job may outlive its caller and the reactor") {
  std::shared_ptr<gate> held;
  const auto ended = std::make_shared<std::promise<void>>();
  std::future<void> end = ended->get_future();
  std::optional<result<void>> outcome;
  test::run([&]() -> task<> {
    held = std::make_shared<gate>();
    const auto job = [held, ended] {
      held->pass();
      ended->set_value();
    };
    test::start(detail::run_on_pool(job, detail::running_job::abandon), outcome);
    (co_await held->entered.acquire()).value();
  });
  CHECK(outcome.value() == errc::cancelled);
  held->opener.set_value();
  end.wait();
}

}  // namespace
}  // namespace adverb
