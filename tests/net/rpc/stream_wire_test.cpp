#include "raw_calls.hpp"
#include "streaming.hpp"

namespace adverb::test {
namespace {

// The bytes of streams, written out a second time, apart from the library's code.

std::string opening_of(std::string_view method) { return "05" + call_of(method, "").substr(2); }

std::string update_of(std::uint64_t granted, std::uint64_t needed, std::uint64_t returned,
                      bool finished = false) {
  return fmt::format("09 00 {:02x}00 00000100 {} {} {}", finished ? 1 : 0, little(granted),
                     little(needed), little(returned));
}

CONFORMANCE_CASE("a stream's bytes are as documented, and a client that breaks a rule is dropped") {
  rpc_server methods{{.max_calls = 2}};
  methods.handle_stream("mirror", echo_stream);
  methods.handle_stream(
      "deaf", [](rpc_context&, rpc_stream&) -> stream_task { co_return co_await sleep_for(1h); });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel good = co_await greeted(server, current_client_hello);
    co_await say(good, opening_of("mirror"));
    co_await say(good, "08 000000 00000100 02000000 'hi' 00000000");
    co_await hear(good, "08 000000 00000100 02000000 'hi' 00000000");
    co_await say(good, "07 000000 00000100 'yo'");
    co_await hear(good, "08 000000 00000100 02000000 'yo'");
    co_await say(good, update_of(262'144, 0, 0, true));
    co_await hear(good, "03 000000 00000100");
    // What crosses the answer is ignored.
    co_await say(good, "07 000000 00000100 'late'");
    co_await say(good, opening_of("mirror"));
    co_await say(good, update_of(262'144, 100'000, 0));
    co_await hear(good, update_of(400'000, 0, 0));
    co_await say(good, "04 1f 0000 00000100 'no'");
    const message answer = must(co_await good.receive());
    CHECK(to_hex(answer.bytes().first(8)) == to_hex(from_hex("04 1f 0000 00000100")));

    const std::string beyond_window = "07 000000 00000100" + std::string(2UL * (32'768 - 71), '0');
    const std::vector<std::vector<std::string>> faults{
        {beyond_window},
        {"08 000000 00000100"},
        {"08 000000 00000100 02000000 'a'"},
        {"08 000000 00000100 00000000 ff"},
        {"09 000000 00000100"},
        {update_of(0, 0, 32'769)},
        {update_of(0, 0, 2), update_of(0, 0, 1)},
        {update_of(0, 0, 0, true), "07 000000 00000100"},
        {"06 000000 00000000"}};
    for (const std::vector<std::string>& fault : faults) {
      CAPTURE(fault.front().substr(0, 80));
      channel bad = co_await greeted(server, current_client_hello);
      co_await say(bad, opening_of("deaf"));
      for (const std::string& each : fault) co_await say(bad, each);
      must_fail(co_await bad.receive(), errc::disconnected);
    }
    channel first_release = co_await greeted(server);
    co_await say(first_release, opening_of("mirror"));
    must(co_await first_release.wait_closed());
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("a client keeps to its credit, and gives back what a quiet stream does not use") {
  event returned;
  channel_listener server = co_await listening_for_channels();
  auto play_server = [&]() -> task<> {
    channel peer = must(co_await server.accept());
    co_await hear(peer, std::string{current_client_hello});
    co_await say(peer, std::string{current_server_hello});
    co_await hear(peer, opening_of("m"));
    co_await hear(peer, update_of(262'144, 40'072, 0));
    co_await say(peer, update_of(100'000, 0, 0));
    CHECK(must(co_await peer.receive()).size() == 40'008);
    co_await hear(peer, update_of(262'144, 40'072, 100'000 - 40'072 - 32'768));
    returned.set();
    co_await hear(peer, "04 01 0000 00000100 'cancelled'");
    co_await say(peer, "07 000000 00000100 'late'");
    co_await say(peer, "03 000000 00000100");
    co_await say(peer, "07 000000 00000100 'too late'");
    must(co_await peer.wait_closed());
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    {
      rpc_stream stream = must(co_await client.open_stream("m"));
      const std::vector<std::byte> large(40'000);
      must(co_await stream.send(large));
      must(co_await returned.wait());
    }
    must(co_await client.channel().wait_closed());
    must_fail(client.status(), errc::protocol_violation);
  };
  co_await when_all(play_server(), use());
}

}  // namespace
}  // namespace adverb::test
