#include <algorithm>

#include "support/channel_pair.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

/// "KIND PEER@LINE" for each of this reactor's outstanding operations that this file awaits.
std::vector<std::string> listed() {
  std::vector<std::string> lines;
  for (const outstanding_operation& each : reactor::current().outstanding()) {
    CHECK(std::string_view{each.awaited_at.file_name()}.ends_with("diagnostics_test.cpp"));
    lines.push_back(fmt::format("{} {}@{}", each.kind, each.peer, each.awaited_at.line()));
  }
  std::ranges::sort(lines);
  return lines;
}

CONFORMANCE_CASE("the outstanding operations are listed with kind, peer, age and line") {
  connection verbs = co_await connected();
  device_tap stuck{verbs.client};
  stuck.hold_completions();
  rpc_server methods;
  std::vector<std::string> expected;
  const auto expect = [&](std::string_view kind, std::string_view peer, int line) {
    expected.push_back(fmt::format("{} {}@{}", kind, peer, line));
  };
  methods.handle("hang", [&](rpc_context&, message) -> task<result<message>> {
    expect("sleep", "", __LINE__ + 1);
    co_return (co_await sleep_for(1h)).error();
  });
  channel_listener server = co_await listening_for_channels();

  constexpr int serving_line = __LINE__ + 3;
  auto serve = [&]() -> task<> {
    expect("accept on", server.local_address(), serving_line);
    must(co_await server.serve(methods, {.drain_period = 0s}));
  };
  auto call = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    expect("receive from", client.channel().local_address(), serving_line);
    expect("call", server.local_address(), __LINE__ + 1);
    static_cast<void>(co_await client.call("hang", {}, {.timeout = 1h}));
  };
  // It is listed even after it was asked to stop, which is when a hang is likeliest.
  auto read = [&]() -> task<> {
    expect("read from", verbs.client.peer_address(), __LINE__ + 1);
    must(co_await with_timeout(1ms, verbs.client.read(verbs.local, verbs.remote)));
  };
  auto look = [&]() -> task<> {
    co_await eventually([&] { return expected.size() == 5; });
    must(co_await sleep_for(20ms));
    std::ranges::sort(expected);
    CHECK(listed() == expected);
    const outstanding_operation oldest = reactor::current().outstanding().front();
    CHECK((oldest.age >= 20ms && oldest.age < 1h));
    CHECK(fmt::to_string(oldest).find(" s, at ") != std::string::npos);
    stuck.release_all();
    co_await eventually([&] { return stuck.held() == 0; });
  };
  co_await when_any(serve(), call(), when_all(read(), look()));
  CHECK(listed().empty());
}

CONFORMANCE_CASE("a connection and its reactor count what was done") {
  const std::uint64_t registered = reactor_counters::current().total.registered_bytes;
  {
    connection link = co_await connected(4 * kib);
    receive_request receive = co_await posted_receive(link.server, link.target);
    co_await when_all(link.client.send(link.local.slice(0, 10)),
                      link.client.write(link.local.slice(0, 100), link.remote.slice(0, 100)),
                      link.client.read(link.local.slice(0, 1000), link.remote.slice(0, 1000)));
    must(co_await receive.completion());
    must_fail(co_await link.client.read(link.local, link.remote.slice(0, 1)),
              errc::length_mismatch);
    CHECK(fmt::to_string(link.client.counters()) ==
          "3 operations, 110 bytes sent, 1000 bytes received, 1 doorbells, 0 credit stalls, 1 "
          "errors, 4096 bytes registered");
    CHECK(link.server.counters().bytes_received == 10);
    CHECK(reactor_counters::current().connections == 2);
    CHECK(reactor_counters::current().total.registered_bytes == registered + (8 * kib));
  }
  must(co_await sleep_for(5ms));
  const reactor_counters after = reactor_counters::current();
  CHECK(fmt::to_string(after).starts_with(
      "0 connections, 4 operations, 110 bytes sent, 1010 bytes received, 2 doorbells"));
  CHECK(after.total.registered_bytes == registered);
  CHECK(after.completions_per_poll() >= 1);
  CHECK(after.sleeps > 0);

  channel_pair channels = co_await connected_channels();
  CHECK(channels.client.counters().registered_bytes <= 28 * kib);
  co_await when_all(send_pattern(channels.client, mib, 1), expect_pattern(channels.server, mib, 1));
  CHECK(channels.client.counters().credit_stalls == 1);
  CHECK(channels.client.counters().bytes_sent > mib);
  CHECK(channels.server.counters().bytes_received > mib);
}

}  // namespace
}  // namespace adverb::test
