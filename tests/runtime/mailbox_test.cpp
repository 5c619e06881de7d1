#include <memory>
#include <semaphore>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

TASK_TEST_CASE("a posted function runs later, and may be move-only") {
  int delivered = 0;
  CHECK(reactor::current().mailbox().post(
      [&, value = std::make_unique<int>(7)] { delivered = *value; }));
  CHECK(delivered == 0);
  co_await yield();
  CHECK(delivered == 7);
}

TASK_TEST_CASE("each thread's posts run once, in order, on the reactor's thread") {
  constexpr int posts = 2000;
  const std::thread::id here = std::this_thread::get_id();
  std::array<int, 4> in_order{};
  semaphore delivered{0};
  std::vector<std::jthread> senders;
  senders.reserve(in_order.size());
  for (int& next : in_order) {
    senders.emplace_back([&, mail = reactor::current().mailbox()] {
      for (int i = 0; i < posts; ++i) {
        mail.post([&, i] {
          if (next == i && std::this_thread::get_id() == here) ++next;
          delivered.release();
        });
      }
    });
  }
  (co_await delivered.acquire(in_order.size() * posts)).value();
  for (const int count : in_order) CHECK(count == posts);
}

TEST_CASE("mail never fails to wake a reactor that is falling asleep") {
  const auto body = []() -> task<int> {
    constexpr int rounds = 2000;
    std::binary_semaphore answered{0};
    semaphore asked{0};
    const std::jthread other{[&, mail = reactor::current().mailbox()] {
      for (int i = 0; i < rounds; ++i) {
        mail.post([&] { asked.release(); });
        answered.acquire();
      }
    }};
    int left = rounds;
    for (; left > 0; --left, answered.release()) (co_await asked.acquire()).value();
    co_return left;
  };
  CHECK(test::run(body, {.wait = wait_policy::sleep}) == 0);
}

TASK_TEST_CASE("a letter that keeps posting itself starves no coroutine") {
  struct chain_letter {
    void operator()() const {
      if (++*count < 1000) reactor::current().mailbox().post(*this);
    }
    std::shared_ptr<int> count;
  };
  const chain_letter letter{std::make_shared<int>()};
  letter();
  co_await test::settle();
  CHECK(*letter.count > 1);
  CHECK(*letter.count < 1000);
}

TEST_CASE("a dying reactor delivers its mail, and stops and joins what that spawns") {
  std::optional<result<void>> slept;
  std::optional<mailbox> mail;
  {
    const reactor dying;
    mail = dying.mailbox();
    CHECK(mail->post([&] { test::start(test::forever(), slept); }));
  }
  CHECK(slept.value() == errc::cancelled);
  const auto held = std::make_shared<int>();
  CHECK_FALSE(mail->post([held] { ++*held; }));
  CHECK(*held == 0);
  CHECK(held.use_count() == 1);
}

TEST_CASE("a post that races the reactor's end runs if and only if it was accepted") {
  for (int round = 0; round < 50; ++round) {
    int accepted = 0;
    int delivered = 0;
    std::jthread sender;
    {
      reactor dying{test::default_options()};
      event first;
      sender = std::jthread{[&, mail = dying.mailbox()] {
        mail.post([&] { first.set(); });
        while (accepted < 1000 && mail.post([&] { ++delivered; })) ++accepted;
      }};
      dying.run(with_timeout(1h, first.wait())).value();
    }
    sender.join();
    CHECK(delivered == accepted);
  }
}

}  // namespace
}  // namespace adverb
