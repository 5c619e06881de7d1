#include <random>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// The sizes of a stream in which some messages span packets.
std::size_t mixed_size(std::size_t number) {
  return number % 7 == 0 ? 30'000 + number : number % 100;
}

CONFORMANCE_CASE("a timed-out receive loses no message, and none appears in part") {
  channel_pair link = co_await connected_channels();
  const std::size_t count = scaled(400, 10'000);
  std::size_t timeouts = 0;
  auto send_all = [&]() -> task<> {
    std::minstd_rand random{14};
    for (std::size_t i = 0; i < count; ++i) {
      must(co_await sleep_for(i == count / 2 ? 20ms : 1us * (random() % 2000)));
      co_await send_pattern(link.client, mixed_size(i), i);
    }
  };
  auto receive_all = [&]() -> task<> {
    std::vector<std::byte> own(50'000);
    for (std::size_t i = 0; i < count;) {
      const result<std::size_t> size = co_await with_timeout(1ms, link.server.receive(own));
      if (size == errc::timed_out) {
        std::ranges::fill(own, std::byte{});
        ++timeouts;
        continue;
      }
      REQUIRE(must(size) == mixed_size(i));
      REQUIRE(holds(std::span{own}.first(*size), i++));
    }
  };
  co_await when_all(send_all(), receive_all());
  CHECK(timeouts > 0);
}

CONFORMANCE_CASE("a receive that is stopped again and again still gets a long message") {
  for (const bool offered : {false, true}) {
    channel_pair link = co_await connected_channels();
    const std::size_t size = offered ? 5 * mib : mib;
    const region from =
        must(link.client.domain().allocate(size, offered ? access::remote_read : access::local));
    const region into = must(link.server.domain().allocate(size, access::read_target));
    fill(from.bytes(), 1);
    auto receive = [&]() -> task<> {
      result<std::size_t> got = error{errc::cancelled};
      while (got == errc::cancelled) {
        std::ranges::fill(into.slice(0, kib).bytes(), std::byte{});
        got = co_await stopped_after_posting(link.server.receive(into));
        if (in_vm()) must(co_await sleep_for(1ms));
      }
      CHECK(must(got) == size);
    };
    auto both = co_await when_all(link.client.send(from), receive());
    must(std::get<0>(both));
    CHECK(holds(into.bytes(), 1));
  }
}

CONFORMANCE_CASE("a send that times out waiting for credit is never delivered, even in part") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> too_much = pattern(mib, 1);
  co_await send_pattern(link.client, 10, 2);
  auto [halfway, behind] = co_await when_all(with_timeout(50ms, link.client.send(too_much)),
                                             with_timeout(10ms, link.client.send("behind")));
  must_fail(halfway, errc::timed_out);
  must_fail(behind, errc::timed_out);

  co_await expect_pattern(link.server, 10, 2);
  must_fail(co_await with_timeout(20ms, link.server.receive()), errc::timed_out);
  co_await when_all(send_pattern(link.client, 20'000, 3), expect_pattern(link.server, 20'000, 3));
  co_await check_alive(link);
}

CONFORMANCE_CASE("a stopped offer is taken back, and the peer never sees it") {
  channel_pair link = co_await connected_channels();
  const region from = must(link.client.domain().allocate(mib, access::remote_read));
  const region into = must(link.server.domain().allocate(mib, access::read_target));
  must_fail(co_await with_timeout(10ms, link.client.send(from)), errc::timed_out);
  fill(from.bytes(), 2);
  auto [sent, got] =
      co_await when_all(link.client.send(from.slice(0, mib / 2)), link.server.receive(into));
  must(sent);
  CHECK(must(got) == mib / 2);
  CHECK(holds(into.slice(0, mib / 2).bytes(), 2));
}

CONFORMANCE_CASE("a send that is stopped at any moment arrives whole if it succeeded, else not") {
  channel_pair link = co_await connected_channels();
  const region from = must(link.client.domain().allocate(256 * kib, access::remote_read));
  const region into = must(link.server.domain().allocate(256 * kib, access::read_target));
  std::vector<std::size_t> succeeded;
  std::vector<std::size_t> arrived;
  auto turns = [](std::size_t count) -> task<> {
    for (; count > 0; --count) co_await yield();
  };
  auto send_all = [&]() -> task<> {
    for (std::size_t i = 0; i < scaled(100, 1000); ++i) {
      // Odd ones are too short to be offered.
      const registered_slice memory = from.slice(0, (i % 2 == 0 ? 200 * kib : 120 * kib) + i);
      fill(memory.bytes(), memory.size());
      auto race = co_await when_any(link.client.send(memory), turns(i / 2 % 25));
      if (std::get<0>(race.results)) succeeded.push_back(memory.size());
    }
    must(co_await link.client.close());
  };
  auto receive_all = [&]() -> task<> {
    while (const result<std::size_t> size = co_await link.server.receive(into)) {
      REQUIRE(holds(into.slice(0, *size).bytes(), *size));
      arrived.push_back(*size);
    }
  };
  co_await when_all(send_all(), receive_all());
  CHECK(arrived == succeeded);
}

TASK_TEST_CASE("a stopped receive whose READ is never answered ends after the grace period") {
  const channel_options options{.liveness_limit = 24h, .connection = {.grace_period = 20ms}};
  channel_listener server = must(co_await channel::listen("tcp://127.0.0.1:0", options));
  const reactor_group other{{.count = 1}};
  std::promise<void> thaw;
  auto offer_and_freeze = [&]() -> task<> {
    channel peer = (co_await channel::connect(server.local_address(), options)).value();
    const region from = peer.domain().allocate(mib, access::remote_read).value();
    auto freeze = [&]() -> task<> {
      (co_await peer.send("offered")).value();
      for (int i = 0; i < 3; ++i) co_await yield();
      thaw.get_future().wait();
    };
    co_await when_all(freeze(), peer.send(from));
  };
  std::future<void> sender = submit(other[0], offer_and_freeze);
  channel peer = must(co_await server.accept());
  const region into = must(peer.domain().allocate(mib, access::read_target));
  must(co_await peer.receive());
  must(co_await sleep_for(100ms));
  const result<std::size_t> got = co_await with_timeout(10ms, peer.receive(into));
  thaw.set_value();
  sender.get();
  must_fail(got, errc::timed_out);
  check_mentions(error_of(peer.status(), errc::disconnected), "no progress");
}

CONFORMANCE_CASE("a task that was already stopped neither sends nor takes a message") {
  channel_pair link = co_await connected_channels();
  co_await send_pattern(link.server, 5, 1);
  auto body = [&](scope& self) -> task<> {
    self.request_stop();
    must_fail(co_await link.client.send("no"), errc::cancelled);
    must_fail(co_await link.client.receive(), errc::cancelled);
  };
  co_await with_scope(body);
  co_await expect_pattern(link.client, 5, 1);
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
