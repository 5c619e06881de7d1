#include "net/hand_played.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

// The channel's wire format, written out a second time, apart from the library's code.

/// The usual greeting with `elastic`, `interleaving` and `progress`.
constexpr std::string_view featured_greeting =
    "61647663 01 0b 0d00 80200000 60ea0000 0000004000000000";

CONFORMANCE_CASE("a channel's bytes are as documented") {
  channel_listener server = co_await listening_for_channels();
  hand_played peer = co_await hand_played::connect_to(server);
  CHECK(to_hex(peer.qp.peer_private_data().first(24)) == to_hex(from_hex(usual_greeting)));

  // A whole message, and one in two parts.
  co_await peer.send("00000000 02000001 6869 08000002 0300000000000000 01000003 61 02000003 6263");
  const message first = must(co_await peer.under_test.receive());
  const message second = must(co_await peer.under_test.receive());
  CHECK(first.text() == "hi");
  CHECK(second.text() == "abc");

  must(co_await peer.under_test.send("yo"));
  co_await peer.expect("00 00 0100 02000001 796f");
  co_await peer.send("01 00 0100");
  co_await peer.expect("03 01 0000");
  must_fail(co_await peer.under_test.receive(), errc::end_of_stream);

  // The peer goes without having confirmed anything.
  peer.qp.abort();
  must_fail(co_await peer.under_test.close(), errc::disconnected);
}

CONFORMANCE_CASE("the bytes of a channel's features are as documented") {
  channel_listener server = co_await listening_for_channels();
  // A feature that the listener does not know is left out of its answer.
  hand_played peer = co_await hand_played::connect_to(
      server, "61647663 01 8b 0d00 80200000 60ea0000 0000004000000000");
  CHECK(to_hex(peer.qp.peer_private_data().first(24)) == to_hex(from_hex(featured_greeting)));

  // Asked for its progress, it has done no READ or WRITE.
  co_await peer.send("00 10 00 00");
  co_await peer.expect("00 21 00 00 0000000000000000");

  // Four packets that want size 1 bring four receives of that size, if the program is receiving.
  const rare_state_counts states;
  auto send_four = [&]() -> task<> {
    co_await peer.send("00 01 00 10 01000001 61");
    // An RDMA device registers them in the background.
    co_await eventually([&] { return states.of("receives grown") > 0; });
    for (int i = 0; i < 3; ++i) co_await peer.send("00 00 00 10 01000001 61");
  };
  auto receive_four = [&]() -> task<> {
    for (int i = 0; i < 4; ++i) must(co_await peer.under_test.receive());
  };
  co_await when_all(receive_four(), send_four());
  co_await peer.expect("00 00 04 01");
}

CONFORMANCE_CASE("a packet that misuses a feature ends its channel as a protocol violation") {
  channel_listener server = co_await listening_for_channels();
  const std::vector<std::pair<std::string_view, std::string>> cases{
      {usual_greeting, "00 10 0000"},                      // A question without `progress`.
      {usual_greeting, "00 00 00 10"},                     // A size without `elastic`.
      {usual_greeting, "00000000 00000006"},               // `any_order` without its feature.
      {featured_greeting, "00 20 0000 0000000000000000"},  // A report that nobody asked for.
      {featured_greeting, "00 00 01 0f"},                  // A credit that was never spent.
      {featured_greeting, "00000000 01000011 61"},         // A stream that was not allowed.
      {featured_greeting, "00000000 08000012 0080000000000000"}};  // The same for a `begin`.
  for (const auto& each : cases) {
    CAPTURE(each.second);
    hand_played peer = co_await hand_played::connect_to(server, each.first);
    co_await peer.send(each.second);
    must_fail(co_await peer.under_test.receive(), errc::protocol_violation);
    must(co_await peer.qp.wait_closed());
  }
}

PLAIN_CONFORMANCE_CASE(
    "a peer that only claims to make progress does not keep a reactor from going") {
  bool hung_up_on = false;
  const auto claim_progress = [&hung_up_on](hand_played peer) -> task<> {
    {
      const channel destroyed = std::move(peer.under_test);
    }
    for (std::size_t answers = 0; answers < 2000;) {
      const std::size_t index = peer.seen++ % 16;
      const outcome got = co_await peer.receives[index].completion();
      hung_up_on = !got;
      if (!got) co_return;
      const bool asks = (peer.slot(index + 1).bytes()[1] & std::byte{0x10}) != std::byte{};
      static_cast<void>(peer.receives[index].post());
      const std::string reply = asks ? "00 21 0000 " + little(++answers) : "00 01 0000";
      co_await peer.send(reply);
    }
  };
  run([&]() -> task<> {
    channel_options options = usual_channel_options();
    options.connection.grace_period = 16ms;
    channel_listener server = co_await listening_for_channels(options);
    hand_played peer = co_await hand_played::connect_to(server, featured_greeting);
    co_await peer.send("00000000");
    reactor::current().spawn(shield(1h, claim_progress(std::move(peer))));
  });
  CHECK(hung_up_on);
}

TEST_CASE(
    "a first-release peer below the floor gets its heartbeats, but only in answer to its own") {
  const auto play = []() -> task<> {
    channel_listener server = must(co_await channel::listen("sim://server"));
    // No features, and a liveness limit of 10 ms.
    hand_played peer = co_await hand_played::connect_to(
        server, "61647663 01 00 0d00 00200000 0a000000 0000004000000000");
    co_await peer.send("00000000");
    auto time_next_packet = [&]() -> task<duration> {
      const time_point began = now();
      const std::size_t index = peer.seen++ % 16;
      must(co_await peer.receives[index].completion());
      must(peer.receives[index].post());
      co_return now() - began;
    };
    for (int beat = 0; beat < 50; ++beat) {
      const duration waited = co_await time_next_packet();
      CHECK(waited < 2ms);
      must(co_await sleep_for(2ms));
      co_await peer.send("00 01 0000");
    }
    co_await time_next_packet();
    const duration unprompted = co_await time_next_packet();
    CHECK(unprompted >= 9ms);
  };
  simulation{}.run(play());
}

CONFORMANCE_CASE("a misspelt name of a feature is an error that lists the names") {
  const without_features misspelt{"lanes"};
  const error failure =
      error_of(co_await channel::listen(address_under_test()), errc::invalid_argument);
  check_mentions(failure, "\"lanes\"");
  check_mentions(failure, "elastic,interleaving,lane,progress");
}

CONFORMANCE_CASE("a packet that breaks a rule ends its channel as a protocol violation") {
  channel_listener server = co_await listening_for_channels();
  channel_pair bystander = co_await channels_to(server);
  const std::string slice = " 0010000000000000 0900000000000000 01000000";
  const std::vector<std::string> packets{
      "000000",                                             // No header.
      "00 00 0100",                                         // A credit that was never spent.
      "00 01 0000",                                         // The same for control.
      "10 00 0000",                                         // An answer to no offer.
      "80 00 0000",                                         // The confirmation of no release.
      "04 00 0000",                                         // An offer of nothing.
      "04000000 08000002 0800000000000000" + slice,         // An offer of another length.
      "00000000 0100",                                      // Half a record header.
      "00000000 09000001 61",                               // A record that is cut short.
      "00000000 00000009",                                  // An unknown kind.
      "00000000 01000003 61",                               // A part of nothing.
      "00000000 00000004",                                  // A confirmation of nothing.
      "00000000 08000002 0100004000000000",                 // One byte past the limit.
      "00000000 08000002 ffffffffffffffff",                 // A huge length.
      "00000000 08000002 0100000000000000 02000003 6162"};  // A part that is too long.
  for (const std::string& packet : packets) {
    CAPTURE(packet);
    hand_played peer = co_await hand_played::connect_to(server);
    co_await peer.send(packet);
    must_fail(co_await peer.under_test.receive(), errc::protocol_violation);
    must(co_await peer.qp.wait_closed());
  }
  co_await check_alive(bystander);
}

CONFORMANCE_CASE("a peer that sends past its credits is dropped") {
  channel_listener server = co_await listening_for_channels();
  hand_played peer = co_await hand_played::connect_to(server);
  // Up to 13 of them may move to the heap, which returns their credits.
  for (int i = 0; i < 27; ++i) co_await peer.send("00000000 401f0001", 8008);
  must(co_await peer.under_test.wait_closed());
  must_fail(peer.under_test.status(), errc::protocol_violation);
}

CONFORMANCE_CASE("a peer of another version or protocol is turned away, and told ours") {
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    for (const std::string_view hex :
         {"", "61647663 02", "61647663 01 00 0000 80200000 60ea0000",
          "61647663 01 01 0c00 80200000 60ea0000", "61647663 01 04 0d00 80200000 60ea0000"}) {
      const bytes greeting = from_hex(hex, 24);
      const error failure = error_of(
          co_await connect(server.local_address(), usual_options(), greeting), errc::rejected);
      const auto answer = attached<rejection>(failure);
      CHECK(to_hex(std::span{answer.private_data}.first(24)) == to_hex(from_hex(usual_greeting)));
    }
    channel good = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    co_await check_echoed(good);
  };
  co_await while_serving(server.serve(echo_messages), use());
}

CONFORMANCE_CASE("connect names the version of a listener that speaks another") {
  const std::string at = address_under_test();
  listener newer = must(co_await listen(at, usual_options()));
  auto refuse = [&]() -> task<> {
    connection_request request = must(co_await newer.next_request());
    must(request.reject(from_hex("61647663 02", 24)));
  };
  auto both =
      co_await when_all(channel::connect(newer.local_address(), usual_channel_options()), refuse());
  check_mentions(error_of(std::get<0>(both), errc::unsupported), "version 2");
}

}  // namespace
}  // namespace adverb::test
