#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

TEST_CASE("run gives its task's value or exception, and can be called again") {
  reactor loop;
  CHECK(&reactor::current() == &loop);
  CHECK_THROWS_WITH(loop.run(test::throw_next_turn("broken")), "broken");
  CHECK(loop.run(with_timeout(1h, sleep_for(0s))));
}

TEST_CASE("run rethrows, whichever await uses up its task's share of a turn") {
  const auto nothing = []() -> task<> { co_return; };
  const auto throw_after = [&](int awaits) -> task<int> {
    for (int i = 0; i < awaits; ++i) co_await nothing();
    throw std::runtime_error{"broken"};
  };
  reactor loop;
  for (int awaits = 0; awaits < 300; ++awaits) {
    CHECK_THROWS_WITH(loop.run(throw_after(awaits)), "broken");
  }
}

TEST_CASE("a spawned task outlives one run and goes on in the next") {
  event go;
  std::optional<result<void>> waited;
  reactor loop;
  test::start(go.wait(), waited);
  loop.run(test::settle());
  go.set();
  CHECK_FALSE(waited.has_value());
  loop.run(test::settle());
  CHECK(waited.value());
}

TEST_CASE("a spawned task that throws stops the others, and run rethrows") {
  std::optional<result<void>> other;
  reactor loop;
  test::start(test::forever(), other);
  loop.spawn(test::throw_next_turn("spawned"));
  CHECK_THROWS_WITH(static_cast<void>(loop.run(with_timeout(1h, test::forever()))), "spawned");
  CHECK(other.value() == errc::cancelled);
}

TEST_CASE("request_stop reaches the tasks that exist, and no later one") {
  std::optional<result<void>> earlier;
  reactor loop;
  test::start(test::forever(), earlier);
  loop.request_stop();
  CHECK(loop.run(with_timeout(1h, sleep_for(1ms))));
  CHECK(earlier.value() == errc::cancelled);
}

TEST_CASE("a dying reactor lets shielded clean-up finish") {
  std::optional<result<void>> cleaned;
  test::run([&]() -> task<> {
    test::start(shield(1h, sleep_for(2ms)), cleaned);
    co_return;
  });
  CHECK(cleaned.value());
}

TEST_CASE("reactors end with an accept, a read and a timer pending, and leak no descriptor") {
  const std::size_t before = test::open_descriptors();
  for (int round = 0; round < 200; ++round) {
    socket_listener listener = test::listen_on_loopback();
    std::optional<test::socket_pair> pair;
    std::array<std::byte, 1> byte{};
    std::optional<result<stream_socket>> accepted;
    std::optional<result<std::size_t>> read;
    std::optional<result<void>> slept;
    {
      reactor loop{test::default_options()};
      if (round % 2 == 0) static_cast<void>(loop.fd());
      pair = loop.run(test::connect_to(listener));
      test::start(listener.accept(), accepted);
      test::start(pair->server.read_some(byte), read);
      test::start(test::forever(), slept);
      loop.run(test::settle());
    }
    REQUIRE(accepted.value() == errc::cancelled);
    REQUIRE(read.value() == errc::cancelled);
    REQUIRE(slept.value() == errc::cancelled);
  }
  CHECK(test::open_descriptors() == before);
}

TEST_CASE("a listener outlives its reactor, serves the next, and then frees its port") {
  socket_listener listener = test::listen_on_loopback();
  const auto wait_in_vain = [&] { return with_timeout(1ms, listener.accept()); };
  CHECK(test::run(wait_in_vain) == errc::timed_out);
  const auto pair = test::run([&] { return test::connect_to(listener); });
  CHECK(pair.server.local_address().value() == listener.local_address());
  CHECK(test::run(wait_in_vain) == errc::timed_out);
  listener.close();
  CHECK(socket_listener::listen(listener.local_address()));
}

TEST_CASE("a running timer and a task that never started may outlive their reactor") {
  struct owner {
    void expire() { expired = true; }
    bool expired = false;
    detail::timer timer{detail::callback<>::to<&owner::expire>(this)};
  } left;
  std::optional<task<>> unstarted;
  {
    const reactor loop;
    left.timer.start(now() + 1h);
    unstarted = test::settle();
  }
  CHECK_FALSE(left.timer.running());
  CHECK_FALSE(left.expired);
}

TASK_TEST_CASE("work deferred many times in one turn is done once, after the coroutines") {
  struct doorbell {
    void ring() { batches.push_back(std::exchange(posted, 0)); }
    int posted = 0;
    std::vector<int> batches;
    detail::deferred flush{detail::callback<>::to<&doorbell::ring>(this)};
  } bell;
  const auto post = [&]() -> task<> {
    ++bell.posted;
    bell.flush.request();
    co_await yield();
  };
  co_await when_all(post(), post(), post());
  CHECK(bell.batches == std::vector{3});
}

TEST_CASE("a reactor that runs out of descriptors throws, and a later one works") {
  const std::size_t before = test::open_descriptors();
  const auto lowest_free = static_cast<rlim_t>(test::pipe_ends{}.reader.get());
  for (const rlim_t room : {0U, 1U}) {
    result<void> made;
    try {
      const test::descriptor_limit tight{lowest_free + room};
      const reactor loop;
    } catch (const exception& failure) {
      made = failure.error();
    }
    REQUIRE(made == errc::out_of_resources);
    CHECK(made.error().message().find("seccomp") == std::string::npos);
  }
  CHECK(test::open_descriptors() == before);
  CHECK(test::run([] { return with_timeout(1h, sleep_for(0s)); }));
}

TEST_CASE("misusing a reactor asserts") {
  test::check_aborts("needs a reactor", [] { static_cast<void>(reactor::current()); });
  test::check_aborts("one reactor at a time", [] {
    const reactor first;
    const reactor second;
  });
  test::check_aborts("from inside itself", [] {
    test::run([]() -> task<> {
      reactor::current().run_ready();
      co_return;
    });
  });
  test::check_aborts("the thread that made it", [] {
    reactor loop;
    std::jthread{[&] { loop.run_ready(); }}.join();
  });
}

TEST_CASE("a task that throws while its reactor dies terminates the program") {
  test::check_aborts("nobody catches", [] {
    reactor loop;
    loop.spawn(test::throw_next_turn("nobody catches"));
  });
}

}  // namespace
}  // namespace adverb
