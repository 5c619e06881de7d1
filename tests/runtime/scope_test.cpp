#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

task<> count_when_stopped(int* count) {
  const result<void> slept = co_await test::forever();
  co_await yield();
  if (slept == errc::cancelled) ++*count;
}

TASK_TEST_CASE("children start in order, after spawn returns, and are all joined") {
  std::vector<int> order;
  const auto child = [&](int number) -> task<> {
    (co_await sleep_for(0s)).value();
    order.push_back(number);
  };
  const int value = co_await with_scope(
      [&](scope& children, int given) -> task<int> {
        children.spawn(child(1));
        children.spawn(child, 2);
        order.push_back(0);
        co_return given;
      },
      7);
  CHECK(value == 7);
  CHECK(order == std::vector{0, 1, 2});
}

TEST_CASE("a body that is no coroutine has its children joined when it throws") {
  int stopped = 0;
  const auto body = [&](scope& children) -> task<> {
    children.spawn(count_when_stopped(&stopped));
    throw std::runtime_error{"broken"};
  };
  CHECK_THROWS_WITH(test::run([&] { return with_scope(body); }), "broken");
  CHECK(stopped == 1);
}

TASK_TEST_CASE("spawn keeps a lambda's captures for as long as it runs, and no longer") {
  const auto shared = std::make_shared<long>();
  const auto body = [&](scope& children) -> task<> {
    children.spawn([held = shared]() -> task<> {
      co_await test::settle();
      *held = held.use_count();
    });
    co_return;
  };
  co_await with_scope(body);
  CHECK(*shared == 2);
  CHECK(shared.use_count() == 1);
}

TASK_TEST_CASE("a body that throws has its children stopped and joined") {
  int stopped = 0;
  const auto body = [&](scope& children) -> task<> {
    children.spawn(count_when_stopped(&stopped));
    co_await test::throw_next_turn("body");
  };
  const std::string thrown = co_await test::thrown_by(with_scope(body));
  CHECK(thrown == "body");
  CHECK(stopped == 1);
}

TASK_TEST_CASE("a body that returns an error has its children stopped and joined") {
  int stopped = 0;
  const result<void> outcome = co_await with_scope([&](scope& children) -> task<result<void>> {
    children.spawn(count_when_stopped(&stopped));
    co_return error{errc::refused};
  });
  CHECK(outcome == errc::refused);
  CHECK(stopped == 1);
}

TASK_TEST_CASE("the first child to throw stops the body and the others, and is rethrown") {
  int stopped = 0;
  const auto body = [&](scope& children) -> task<> {
    children.spawn(test::throw_next_turn("first"));
    children.spawn(test::throw_next_turn("second"));
    children.spawn(count_when_stopped(&stopped));
    co_await count_when_stopped(&stopped);
  };
  const std::string thrown = co_await test::thrown_by(with_scope(body));
  CHECK(thrown == "first");
  CHECK(stopped == 2);
}

TASK_TEST_CASE("stopping a scope stops later children too, but not the scope's owner") {
  int stopped = 0;
  co_await with_scope([&](scope& children) -> task<> {
    children.spawn(count_when_stopped(&stopped));
    co_await yield();
    children.request_stop();
    children.spawn(count_when_stopped(&stopped));
    co_await count_when_stopped(&stopped);
  });
  CHECK(stopped == 3);
  const bool owner_stopped = co_await stop_requested();
  CHECK_FALSE(owner_stopped);
}

TASK_TEST_CASE("a stop request from outside reaches the children of nested scopes") {
  int stopped = 0;
  const auto inner = [&](scope& children) -> task<> {
    children.spawn(count_when_stopped(&stopped));
    co_return;
  };
  const auto outer = [&](scope& children) -> task<> {
    children.spawn(with_scope(inner));
    co_await with_scope(inner);
  };
  co_await when_any(with_scope(outer), test::settle());
  CHECK(stopped == 2);
}

TASK_TEST_CASE("a child spawned from outside just as the last one ends is joined too") {
  event last_one_ends;
  scope* open = nullptr;
  bool joined = false;
  const auto body = [&](scope& children) -> task<> {
    open = &children;
    co_await yield();
    last_one_ends.set();
  };
  const auto outsider = [&]() -> task<> {
    (co_await last_one_ends.wait()).value();
    open->spawn([&]() -> task<> {
      co_await test::settle();
      joined = true;
    });
  };
  reactor::current().spawn(outsider());
  co_await with_scope(body);
  CHECK(joined);
}

}  // namespace
}  // namespace adverb
