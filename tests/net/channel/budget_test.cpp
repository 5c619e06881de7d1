#include "support/channel_pair.hpp"
#include "support/rare_state_counts.hpp"

#include <vector>

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a server's large messages wait for room in its budget, on all of its reactors") {
  const reactor_group cores{{.count = 2, .reactor = default_options()}};
  channel_listener server = co_await listening_for_channels();
  const std::size_t size = in_vm() ? 200 * kib : 2 * mib;
  auto visit = [&](std::size_t bytes) -> task<> {
    channel peer = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    for (std::size_t round = 0; round < 3; ++round) co_await check_echoed(peer, bytes, round);
  };
  auto use = [&]() -> task<> {
    co_await when_all(visit(size), visit(size), visit(size), visit(size / 3), visit(3 * size),
                      visit(3 * size), visit(100));
  };
  co_await while_serving(
      server.serve(echo_messages, {.reactors = &cores, .memory_bytes = 2 * size}), use());
}

CONFORMANCE_CASE(
    "a peer that never takes its answer loses its connection once another needs the room") {
  const log_capture log;
  const rare_state_counts states;
  channel_options options = usual_channel_options();
  options.connection.grace_period = in_vm() ? 2s : 200ms;
  channel_listener server = co_await listening_for_channels(options);
  auto use = [&]() -> task<> {
    channel_options small = usual_channel_options();
    small.buffer_bytes = 64 * kib;
    channel deaf = must(co_await channel::connect(server.local_address(), small));
    channel other = must(co_await channel::connect(server.local_address(), small));
    co_await send_pattern(deaf, mib, 1);
    // While nobody needs the memory, it may take as long as it likes.
    must(co_await sleep_for(2 * options.connection.grace_period));
    co_await check_echoed(other, 100 * kib);
    must(deaf.status());
    CHECK(states.of("no room in the server's budget") == 0);

    co_await check_echoed(other, mib);
    must(co_await deaf.wait_closed());
    REQUIRE(log.entries.size() == 1);
    CHECK(log.entries.front().message().find("memory_bytes") != std::string::npos);
  };
  co_await while_serving(server.serve(echo_messages, {.memory_bytes = mib}), use());
}

CONFORMANCE_CASE("a message counts while its handler works on the answer") {
  channel_listener server = co_await listening_for_channels();
  std::size_t working = 0;
  std::size_t most_working = 0;
  auto answer_slowly = [&](channel peer) -> task<> {
    const message request = must(co_await peer.receive());
    most_working = std::max(most_working, ++working);
    must(co_await sleep_for(250ms));
    --working;
    must(co_await peer.send(request.bytes()));
  };
  auto visit = [&]() -> task<> {
    channel peer = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    co_await check_echoed(peer, 100 * kib);
  };
  auto use = [&]() -> task<> { co_await when_all(visit(), visit(), visit(), visit(), visit()); };
  co_await while_serving(server.serve(answer_slowly, {.memory_bytes = 128 * kib}), use());
  CHECK(most_working <= 2);
}

CONFORMANCE_CASE("a client's liveness limit does not set the server's heartbeats below the floor") {
  channel_listener server = co_await listening_for_channels();
  channel_options hasty = usual_channel_options();
  hasty.liveness_limit = 10ms;
  const time_point began = now();
  channel_pair link = co_await channels_to(server, hasty);
  const std::uint64_t before = link.server.counters().operations;
  must(co_await sleep_for(500ms));
  // A heartbeat or credits at each tick of 10 ms at most, and the receives that those return.
  CHECK(link.server.counters().operations - before <=
        2 * static_cast<std::uint64_t>((now() - began) / 10ms));
  // An emulated device can itself be silent for longer than that.
  if (!in_vm()) co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
