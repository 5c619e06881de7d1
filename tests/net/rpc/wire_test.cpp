#include <string>

#include "raw_calls.hpp"

namespace adverb::test {
namespace {

// The bytes of RPC and of a rendezvous, written out a second time, apart from the library's code.

CONFORMANCE_CASE("a server's bytes are as documented, and a client that breaks a rule is dropped") {
  rpc_server methods{{.max_calls = 2}};
  methods.handle("echo", echo_request);
  methods.handle("wait", [](rpc_context&, message) -> reply_task {
    co_return (co_await sleep_for(1h)).error();
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel good = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    co_await say(good, std::string{client_hello});
    co_await hear(good, std::string{current_server_hello});
    co_await say(good, call_of("wait", ""));
    co_await say(good, "02 000000 00000100");
    co_await hear(good, "04 01 0000 00000100 736c6565703a2063616e63656c6c6564");

    const std::vector<std::string> faults{"",
                                          "09 000000 00000000",
                                          "02 000000 00000000 02",
                                          "01 05 00 00 00000000 ffffffffffffffff 6563686f",
                                          "01 00 ff 00 00000000 ffffffffffffffff",
                                          call_of("echo", "", "02000000"),
                                          call_of("echo", "", "00000200")};
    for (const std::string& fault : faults) {
      CAPTURE(fault);
      channel bad = co_await greeted(server);
      co_await say(bad, call_of("wait", ""));
      co_await say(bad, call_of("wait", "", "01000100"));
      co_await say(bad, fault);
      must_fail(co_await bad.receive(), errc::disconnected);
    }
    co_await say(good, call_of("echo", "6869", "01000700"));
    co_await hear(good, "03 00 0000 01000700 6869");
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("a client's bytes are as documented, and a reply to no call ends its connection") {
  channel_listener server = co_await listening_for_channels();
  auto play_server = [&]() -> task<> {
    channel peer = must(co_await server.accept());
    co_await hear(peer, std::string{current_client_hello});
    co_await say(peer, std::string{server_hello});
    co_await hear(peer, call_of("m", "61"));
    co_await say(peer, "04 fe 0000 00000100 6e6f");
    co_await hear(peer, call_of("m", "", "00000200"));
    co_await say(peer, "03 00 0000 00000100");
    must(co_await peer.wait_closed());
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    must_fail(co_await client.call("m", "a"), errc::remote_failure);
    must_fail(co_await client.call("m"), errc::protocol_violation);
    must_fail(co_await client.call("m"), errc::protocol_violation);
  };
  co_await when_all(play_server(), use());
}

CONFORMANCE_CASE("a cancel that overtakes its call stops that call, and no other") {
  std::size_t started = 0;
  rpc_server methods{{.max_calls = 2}};
  methods.handle("count", [&](rpc_context&, message request) -> reply_task {
    ++started;
    co_return request;
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel peer = co_await greeted(server);
    co_await say(peer, "02 000000 00000100  02 000000 ffff0100");
    co_await say(peer, call_of("count", "", "01000100"));
    co_await hear(peer, "03 00 0000 01000100");
    co_await say(peer, call_of("count", ""));
    const message refusal = must(co_await peer.receive());
    CHECK(to_hex(refusal.bytes().first(8)) == to_hex(from_hex("04 01 0000 00000100")));
    CHECK(started == 1);

    // This one is late instead.
    co_await say(peer, "02 000000 01000100");
    co_await say(peer, call_of("count", "", "01000200"));
    co_await hear(peer, "03 00 0000 01000200");
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("a client drops the reply to a call that it gave up") {
  event arrived;
  channel_listener server = co_await listening_for_channels();
  auto play_server = [&]() -> task<> {
    channel peer = must(co_await server.accept());
    co_await hear(peer, std::string{current_client_hello});
    co_await say(peer, std::string{server_hello});
    co_await hear(peer, call_of("m", ""));
    arrived.set();
    co_await hear(peer, "02 000000 00000100");
    co_await hear(peer, call_of("m", "", "01000100"));
    co_await say(peer, "03 00 0000 00000100 61");
    co_await say(peer, "03 00 0000 01000100 62");
    must(co_await peer.wait_closed());
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    auto race = co_await when_any(client.call("m"), arrived.wait());
    must_fail(std::get<0>(race.results), errc::cancelled);
    const message reply = must(co_await client.call("m"));
    CHECK(reply.text() == "b");
  };
  co_await when_all(play_server(), use());
}

CONFORMANCE_CASE("handlers wait for a client that does not take its replies") {
  std::size_t made = 0;
  const std::vector<std::byte> large(8 * mib);
  rpc_server methods;
  methods.handle("large", [&](rpc_context&, message) -> reply_task {
    ++made;
    co_return message::copy_of(large);
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel peer = co_await greeted(server);
    for (std::uint32_t id = 0; id < 12; ++id) co_await say(peer, call_of("large", "", little(id)));
    co_await eventually([&] { return made >= 9; });
    must(co_await sleep_for(20ms));
    CHECK(made == 9);
    peer.abort();
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("a client knows a server that is not for RPC") {
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    const auto client =
        co_await rpc_client::connect(server.local_address(), usual_channel_options());
    check_mentions(error_of(client, errc::protocol_violation), "no RPC server");
  };
  co_await while_serving(server.serve(echo_messages), use());
}

CONFORMANCE_CASE("a rendezvous sends its bytes as a RecvBufRespExtra, and checks what is asked") {
  rendezvous producer;
  channel_listener server = co_await listening_for_channels();
  auto consume = [&]() -> task<> {
    channel peer = co_await greeted(server);
    co_await say(peer, call_of("adverb.rendezvous.v1/meet",
                               "0700000000000000 0200000000000000 0000000000000000 6b"));
    co_await hear(peer, "03 00 0000 00000100 00 0a02 6869");
    for (const char* request : {"07", "0800000000000000 0000000000000000 0000000000000000",
                                "0700000000000000 ffffffffffffffff 0000000000000000"}) {
      co_await say(peer, call_of("adverb.rendezvous.v1/chunk", request));
      const message refusal = must(co_await peer.receive());
      CHECK(to_hex(refusal.bytes().first(1)) == "04");
    }
    co_await say(peer, call_of("adverb.rendezvous.v1/finish",
                               "0700000000000000 0000000000000000 0001000000000000"));
    co_await hear(peer, "03 00 0000 00000100");
  };
  auto use = [&]() -> task<> {
    const bytes content = from_hex("6869");
    auto both = co_await when_all(producer.provide("k", content), consume());
    must(std::get<0>(both));
  };
  co_await while_serving(server.serve(producer), use());
}

}  // namespace
}  // namespace adverb::test
