#include "support/channel_pair.hpp"

#include <future>
#include <optional>
#include <string>
#include <thread>

namespace adverb::test {
namespace {

enum class goes_first : bool { handle, reactor };

/// A tool that connects, sends and leaves.
void send_and_leave(const std::string& address, const channel_options& options, goes_first order) {
  std::optional<reactor> own{std::in_place, default_options()};
  std::optional<channel> server = own->run(channel::connect(address, options)).value();
  for (const std::size_t size : {std::size_t{300'000}, std::size_t{5}}) {
    const std::vector<std::byte> bytes = pattern(size, 1);
    own->run(as_task(server->send(bytes))).value();
  }
  if (order == goes_first::reactor) own.reset();
  server.reset();
}

CONFORMANCE_CASE("a channel closes in order, whether it or its reactor is destroyed first") {
  channel_listener server = co_await listening_for_channels();
  for (int round = 0; round < 20; ++round) {
    const goes_first order = round % 4 == 0 ? goes_first::handle : goes_first::reactor;
    const std::jthread tool{send_and_leave, server.local_address(), usual_channel_options(), order};
    channel peer = must(co_await server.accept());
    co_await expect_pattern(peer, 300'000, 1);
    co_await expect_pattern(peer, 5, 1);
    must_fail(co_await peer.receive(), errc::end_of_stream);
    must(co_await peer.wait_closed());
  }
}

CONFORMANCE_CASE("so does the channel of an RPC client that outlives its reactor") {
  channel_listener server = co_await listening_for_channels();
  std::optional<rpc_client> client;
  std::jthread tool{[&, options = usual_channel_options()] {
    client = reactor{default_options()}
                 .run(rpc_client::connect(server.local_address(), options))
                 .value();
  }};
  channel peer = must(co_await server.accept());
  const std::array<std::uint8_t, 12> hello{'a', 'd', 'v', 'r', 1, 1, 0, 0, 1};
  must(co_await peer.send(std::as_bytes(std::span{hello})));
  must(co_await peer.receive());
  must_fail(co_await peer.receive(), errc::end_of_stream);
  must(co_await peer.wait_closed());
  tool.join();
  must_fail(client->channel().status(), errc::closed);
}

CONFORMANCE_CASE("a reactor waits one grace period for a peer that does not answer its close") {
  channel_listener server = co_await listening_for_channels();
  channel_options options = usual_channel_options();
  options.connection.grace_period = 50ms;
  std::promise<void> accepted;
  std::jthread tool{[&] {
    std::optional<channel> outliving;
    reactor own{default_options()};
    outliving = own.run(channel::connect(server.local_address(), options)).value();
    accepted.get_future().wait();
  }};
  channel peer = must(co_await server.accept());
  must(co_await peer.send("unread"));
  must(co_await sleep_for(10ms));
  accepted.set_value();
  // This reactor stands still until the other has gone.
  tool.join();
  must(co_await peer.wait_closed());
}

}  // namespace
}  // namespace adverb::test
