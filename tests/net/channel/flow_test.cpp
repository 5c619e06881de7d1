#include <deque>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a client sends at once, and the server first receives much later") {
  channel_listener server = co_await listening_for_channels();
  auto client = [&]() -> task<> {
    channel peer = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    for (std::size_t i = 0; i < 300; ++i) {
      co_await send_pattern(peer, 1000, i);
      co_await yield();
    }
    co_await expect_pattern(peer, 1, 1);
  };
  auto late = [&]() -> task<> {
    channel peer = must(co_await server.accept());
    must(co_await sleep_for(1ms * scaled(200, 2000)));
    for (std::size_t i = 0; i < 300; ++i) co_await expect_pattern(peer, 1000, i);
    co_await send_pattern(peer, 1, 1);
  };
  co_await when_all(client(), late());
}

CONFORMANCE_CASE("a peer that does not read holds the sender back, and is not taken for dead") {
  channel_options options = usual_channel_options();
  options.liveness_limit = in_vm() ? 1s : 200ms;
  channel_pair link = co_await connected_channels(options);
  channel_pair other = co_await connected_channels();
  const std::size_t count = scaled(200, 16'384);
  std::size_t sent = 0;
  auto send_all = [&]() -> task<> {
    for (; sent < count; ++sent) co_await send_pattern(link.client, 64 * kib, sent);
  };
  auto read_late = [&]() -> task<> {
    must(co_await sleep_for(options.liveness_limit * scaled(2, 50) + options.liveness_limit));
    CHECK(sent * 64 * kib < options.buffer_bytes);
    co_await check_alive(other);
    for (std::size_t i = 0; i < count; ++i) co_await expect_pattern(link.server, 64 * kib, i);
  };
  co_await when_all(send_all(), read_late());
}

/// Keeps a hundred messages at a time, and checks each only as it lets go of it.
task<> receive_and_keep(channel& from, std::size_t count) {
  std::deque<message> kept;
  for (std::size_t i = 0; i < count + 100; ++i) {
    if (i < count) kept.push_back(must(co_await from.receive()));
    if (i < 100) continue;
    REQUIRE(kept.front().size() == (i - 100) * 37 % 1500);
    REQUIRE(holds(kept.front().bytes(), i - 100));
    kept.pop_front();
  }
}

task<> send_numbered(channel& to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) co_await send_pattern(to, i * 37 % 1500, i);
}

CONFORMANCE_CASE("with the smallest buffers and queues, kept messages stall nothing") {
  channel_options options = usual_channel_options();
  options.buffer_bytes = 32 * kib;
  options.connection.send_depth = 1;
  channel_listener server = co_await listening_for_channels(options);
  const std::size_t count = 100 + scaled(100, 10'000);
  std::deque<channel_pair> links;
  std::vector<task<>> work;
  while (links.size() < (in_vm() ? 4 : 16)) {
    links.push_back(co_await channels_to(server, options));
    for (channel* end : {&links.back().client, &links.back().server}) {
      work.push_back(send_numbered(*end, count));
      work.push_back(receive_and_keep(*end, count));
    }
  }
  co_await when_all(std::move(work));
}

CONFORMANCE_CASE("ends with different buffers understand each other") {
  channel_options small = usual_channel_options();
  small.buffer_bytes = 32 * kib;
  channel_listener server = co_await listening_for_channels(small);
  channel_pair link = co_await channels_to(server);
  co_await when_all(send_numbered(link.client, 150), receive_and_keep(link.server, 150),
                    send_numbered(link.server, 150), receive_and_keep(link.client, 150));
}

CONFORMANCE_CASE("flooding clients get fair shares, and starve neither a ping nor a timer") {
  channel_listener server = co_await listening_for_channels();
  std::deque<channel_pair> links;
  while (links.size() < 8) links.push_back(co_await channels_to(server));
  std::array<std::size_t, 8> taken{};
  const std::vector<std::byte> payload(512);
  auto flood = [&](std::size_t i) -> task<> {
    while (const result<void> sent = co_await links[i].client.send(payload)) {
    }
  };
  auto swallow = [&](std::size_t i) -> task<> {
    while (const result<message> got = co_await links[i].server.receive()) ++taken[i];
  };
  auto body = [&](scope& flooders) -> task<> {
    for (std::size_t i = 0; i < links.size(); ++i) {
      flooders.spawn(flood(i));
      flooders.spawn(swallow(i));
    }
    channel_pair late = co_await channels_to(server);
    taken = {};
    for (std::size_t round = 0; round < scaled(20, 200) || std::ranges::max(taken) < 2000;
         ++round) {
      must(co_await sleep_for(10ms));
      co_await check_alive(late);
    }
    flooders.request_stop();
  };
  co_await with_scope(body);
  CHECK(3 * std::ranges::min(taken) > std::ranges::max(taken));
}

}  // namespace
}  // namespace adverb::test
