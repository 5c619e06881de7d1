#include <adverb/net/simulation.hpp>

#include "support/connection.hpp"

// A simulated link holds at most 512 KiB, so at these delays 8 MiB take most of a second or longer.

namespace adverb::test {
namespace {

constexpr std::uint64_t long_transfer = 8 * mib;
constexpr duration grace = 200ms;
constexpr std::string_view server_address = "sim://server";

template <class Body>
void on_slow_links(Body body) {
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    simulation world{{.seed = seed, .longest_delay = 50ms}};
    world.run(body(world));
  }
}

task<connection> slow_connection() {
  const queue_pair_options options{.grace_period = grace};
  listener server = must(co_await listen(server_address, options));
  co_return co_await connected_to(server, long_transfer, options);
}

TEST_CASE("a stopped request that is still moving outlasts the grace period") {
  on_slow_links([](simulation& /*world*/) -> task<> {
    connection link = co_await slow_connection();
    const receive_request receive = co_await posted_receive(link.server, link.target);
    std::vector<task<outcome>> work;
    work.push_back(as_task(link.client.write(link.local, link.remote)));
    work.push_back(as_task(link.client.read(link.local, link.remote)));
    work.push_back(as_task(link.client.send(link.local)));
    for (task<outcome>& each : work) {
      const time_point began = now();
      must(co_await stopped_after_posting(std::move(each)));
      CHECK(now() - began > grace);
    }
  });
}

TEST_CASE("a partition ends a stopped request one grace period after the last byte") {
  on_slow_links([](simulation& world) -> task<> {
    connection link = co_await slow_connection();
    time_point parted;
    auto part = [&]() -> task<> {
      must(co_await sleep_for(grace + 10ms));
      world.partition(server_address, 1min);
      parted = now();
    };
    task<outcome> write = as_task(link.client.write(link.local, link.remote));
    auto both = co_await when_all(stopped_after_posting(std::move(write)), part());
    must_fail(std::get<0>(both), errc::effect_unknown);
    CHECK(now() > parted);
    CHECK(now() - parted <= grace + (grace / 16));
  });
}

TEST_CASE("the peer's own traffic does not prolong a stopped SEND that waits for a receive") {
  on_slow_links([](simulation& /*world*/) -> task<> {
    connection link = co_await slow_connection();
    const region sink = must(link.client.domain().allocate(long_transfer, any_access));
    send_request noise = link.server.prepare_write(link.target, must(link.client.describe(sink)));
    must(noise.post());
    const time_point began = now();
    task<outcome> send = as_task(link.client.send(link.local.slice(0, 8)));
    must_fail(co_await stopped_after_posting(std::move(send)), errc::effect_unknown);
    CHECK(now() - began >= grace);
    CHECK(now() - began < grace + 1ms);
  });
}

TEST_CASE("a small WRITE completes long before a large request that is posted behind it") {
  on_slow_links([](simulation& /*world*/) -> task<> {
    connection link = co_await slow_connection();
    send_request small = link.client.prepare_write(link.local.slice(0, 8), link.remote);
    send_request write = link.client.prepare_write(link.local, link.remote);
    send_request read = link.client.prepare_read(link.local, link.remote);
    for (send_request* large : {&write, &read}) {
      const time_point began = now();
      must(small.post());
      must(large->post());
      must(co_await small.completion());
      CHECK(now() - began < grace);
      CHECK(large->in_flight());
      must(co_await large->completion());
    }
  });
}

}  // namespace
}  // namespace adverb::test
