// What renews a grace period, and what does not.

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

constexpr simulation_options slow{.longest_delay = 1ms, .bytes_per_second = mib};

task<channel_pair> simulated_pair(channel_options options) {
  channel_listener door = must(co_await channel::listen("sim://server", options));
  co_return co_await channels_to(door, options);
}

task<> revoke_under_polling(std::size_t read_bytes, duration pause) {
  channel_pair link = co_await simulated_pair({.connection = {.grace_period = 100ms}});
  const std::vector<std::byte> table(2 * mib);
  grant lent = must(link.server.expose(table));
  const region into = must(link.client.domain().allocate(read_bytes, access::read_target));
  auto poll = [&]() -> task<> {
    while (const outcome read =
               co_await link.client.read(into, lent.remote().slice(0, read_bytes))) {
      must(co_await sleep_for(pause));
    }
  };
  const time_point start = now();
  auto both = co_await when_all(lent.revoke(), poll());
  must_fail(std::get<0>(both), errc::disconnected);
  CHECK((now() - start) / 1ms >= 2900);
  CHECK((now() - start) / 1ms <= 3200);
}

TEST_CASE("a peer that goes on using a grant keeps it for 30 grace periods, and no longer") {
  simulation{slow}.run(revoke_under_polling(8, 10ms));
  simulation{slow}.run(revoke_under_polling(64 * kib, 0ms));
}

task<> revoke_under_one_long_read(std::size_t size, duration grace_period) {
  const channel_options options{.connection = {.grace_period = grace_period}};
  channel_pair link = co_await simulated_pair(options);
  const std::vector<std::byte> table = pattern(size, 1);
  grant lent = must(link.server.expose(table));
  const region into = must(link.client.domain().allocate(table.size(), access::read_target));
  auto read_and_release = [&]() -> task<> {
    must(co_await link.client.read(into, lent.remote()));
    must(co_await link.client.release(lent.remote()));
  };
  auto both = co_await when_all(lent.revoke(), read_and_release());
  must(std::get<0>(both));
  CHECK(holds(into.bytes(), 1));
}

TEST_CASE("a peer that needs 80 grace periods to read a grant once is given them") {
  simulation{slow}.run(revoke_under_one_long_read(8 * mib, 100ms));
}

TEST_CASE("a grant outlasts a window of READs that takes several grace periods to cross") {
  for (const device_profile profile :
       {device_profile::roce, device_profile::iwarp, device_profile::minimal_nic}) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      CAPTURE(seed);
      simulation{
          {.seed = seed, .profile = profile, .longest_delay = 2ms, .bytes_per_second = 20'000}}
          .run(revoke_under_one_long_read(200'000, 1s));
    }
  }
}

task<> send_large(channel peer) {
  const std::vector<std::byte> large = pattern(4 * mib, 1);
  static_cast<void>(co_await peer.send(large));
}

task<> send_for_ever(channel peer) {
  const std::vector<std::byte> each(256 * kib);
  while (const result<void> sent = co_await peer.send(each)) {
  }
}

/// Stops a server soon after its one client has connected, and gives how many messages that got.
task<std::size_t> drain(task<> (*handler)(channel), duration longest) {
  channel_listener door = must(co_await channel::listen("sim://server"));
  auto serve = [&]() -> task<> {
    const time_point start = now();
    auto serving = door.serve(handler, {.drain_period = 200ms});
    co_await when_any(std::move(serving), sleep_for(50ms));
    CHECK((now() - start) / 1ms <= longest / 1ms);
  };
  auto receive_all = []() -> task<std::size_t> {
    channel server = must(co_await channel::connect("sim://server"));
    std::size_t count = 0;
    while (const result<message> got = co_await server.receive()) ++count;
    co_return count;
  };
  auto both = co_await when_all(serve(), receive_all());
  co_return std::get<1>(both);
}

TEST_CASE("a server that drains finishes a message that takes 20 drain periods") {
  CHECK(simulation{slow}.run(drain(send_large, 5s)) == 1);
}

TEST_CASE("a handler that always has more to send does not keep its server from stopping") {
  CHECK(simulation{slow}.run(drain(send_for_ever, 1s)) < 5);
}

}  // namespace
}  // namespace adverb::test
