#include <csignal>
#include <random>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a client that is killed while it streams fails once, and no other notices") {
  constexpr std::string_view streaming = "--count 1000000000 --size 1MiB";
  channel_listener server = co_await listening_for_channels();
  std::vector<error> endings;
  std::size_t echoed = 0;
  auto handler = [&](channel peer) -> task<> {
    for (;; ++echoed) {
      const result<message> got = co_await peer.receive();
      if (!got) co_return endings.push_back(got.error());
      const result<void> sent = co_await peer.send(got->bytes());
      if (!sent) co_return endings.push_back(sent.error());
    }
  };
  auto use = [&]() -> task<> {
    process steady = echo_client(server.local_address(), streaming);
    co_await steady.first_line();
    std::minstd_rand random{4};
    for (std::size_t round = 1; round <= scaled(10, 200); ++round) {
      process victim = echo_client(server.local_address(), streaming);
      co_await victim.first_line();
      must(co_await sleep_for(1us * (random() % 20'000)));
      victim.signal(SIGKILL);
      co_await eventually([&] { return endings.size() >= round; });
      REQUIRE(endings.size() == round);
      CHECK(endings.back() == errc::disconnected);
    }
    const std::size_t before = echoed;
    co_await eventually([&] { return echoed > before + 1; });
    CHECK(steady.errors() == "");
  };
  co_await while_serving(server.serve(handler), use());
}

CONFORMANCE_CASE("a receive from a paused peer fails for its silence") {
  running_server server = co_await start_server("adverb-echo");
  channel_options options = usual_channel_options();
  options.liveness_limit = in_vm() ? 3s : 1s;
  channel peer = must(co_await channel::connect(server.address, options));
  co_await check_echoed(peer);
  server.program.signal(SIGSTOP);
  check_mentions(error_of(co_await peer.receive(), errc::disconnected), "the peer was silent");
}

CONFORMANCE_CASE("a killed peer is noticed without a heartbeat, and its address is free again") {
  running_server server = co_await start_server("adverb-echo");
  channel_options options = usual_channel_options();
  options.liveness_limit = 24h;
  channel peer = must(co_await channel::connect(server.address, options));
  co_await check_echoed(peer);
  server.program.signal(SIGKILL);
  must_fail(co_await peer.receive(), errc::disconnected);
  co_await server.program.finish();
  // The kernel lets go of a dead process's io_uring, and so of its sockets, a moment later.
  for (result<channel_listener> next = error{errc::address_in_use}; !next;) {
    must_fail(next, errc::address_in_use);
    must(co_await sleep_for(5ms));
    next = co_await channel::listen(server.address);
  }
}

}  // namespace
}  // namespace adverb::test
