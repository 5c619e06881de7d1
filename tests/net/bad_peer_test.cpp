#include <random>

#include "raw_peer.hpp"

namespace adverb::test {
namespace {

constexpr queue_pair_options over_loopback{.rnr_retry = 0};

TASK_TEST_CASE("a client with a bad greeting is hung up on, and the listener goes on") {
  listener server = co_await loopback_listener();
  const std::vector<bytes> greetings = [] {
    return std::vector<bytes>{from_hex("474554202f0d0a"),                        // HTTP
                              from_hex("616477 01 01 00 10 10", greeting_size),  // magic
                              from_hex("616476 01 00 00 10 10", greeting_size),  // no kind
                              from_hex(accept_greeting, greeting_size),
                              from_hex("616476 01 01 08 10 10", greeting_size),   // RNR retries
                              from_hex("616476 01 01 00 10 00", greeting_size)};  // no READs
  }();
  for (const bytes& greeting : greetings) {
    raw_peer peer = co_await raw_peer::connect_to(server);
    co_await peer.send(greeting);
    co_await peer.until_closed();
  }
  raw_peer truncated = co_await raw_peer::connect_to(server);
  co_await truncated.send(connect_greeting);
  truncated.close();

  must_fail(co_await with_timeout(5ms, server.next_request()), errc::timed_out);
  connection link = co_await connected_to(server, 8, over_loopback);
  co_await check_alive(link);
}

TASK_TEST_CASE("a client of another version is told which one is spoken") {
  const listener server = co_await loopback_listener();
  raw_peer peer = co_await raw_peer::connect_to(server);
  co_await peer.send("616476 02 01 00 10 10", greeting_size);
  co_await peer.expect("616476 01 03", greeting_size);
  co_await peer.until_closed();
}

// The link then reads ahead while its reactor spins, and is destroyed from inside that.
TEST_CASE("a greeting of another version may come a byte at a time") {
  const auto dribble = []() -> task<> {
    const listener server = co_await loopback_listener();
    raw_peer peer = co_await raw_peer::connect_to(server);
    for (const std::byte each : from_hex("616476 02 01 00 10 10", greeting_size)) {
      co_await peer.send(bytes(1, each));
      for (int turn = 0; turn < 20; ++turn) co_await yield();
    }
    co_await peer.expect("616476 01 03", greeting_size);
    co_await peer.until_closed();
  };
  run(dribble, {.wait = wait_policy::busy});
}

TASK_TEST_CASE("silent clients hold up no other") {
  listener server = co_await loopback_listener({.timeout = 1h, .rnr_retry = 0});
  std::vector<raw_peer> silent;
  silent.reserve(20);
  for (int i = 0; i < 20; ++i) silent.push_back(co_await raw_peer::connect_to(server));
  co_await silent[0].send(connect_greeting);
  connection link = co_await connected_to(server, 8, over_loopback);
  co_await check_alive(link);
}

TASK_TEST_CASE("a silent client is hung up on at the deadline") {
  const listener server = co_await loopback_listener({.timeout = 20ms});
  const time_point began = now();
  raw_peer silent = co_await raw_peer::connect_to(server);
  co_await silent.until_closed();
  CHECK(now() - began >= 20ms);
}

TASK_TEST_CASE("a server that answers wrongly, or not at all, fails the connect with the cause") {
  struct answer {
    std::string_view hex;
    std::size_t size;
    errc expected;
  };
  static constexpr std::array<answer, 6> answers{
      {{"485454502f312e31", 0, errc::protocol_violation},
       {"616476 02 02 00 10 10", greeting_size, errc::unsupported},
       {connect_greeting, greeting_size, errc::protocol_violation},
       {"616476 01 02 00 10 00", greeting_size, errc::protocol_violation},
       {accept_greeting, 0, errc::disconnected},
       {"", 0, errc::timed_out}}};
  socket_listener server = must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))));
  const std::string at = fmt::format("tcp://{}", server.local_address());
  for (const answer& each : answers) {
    CAPTURE(each.hex);
    auto serve = [&]() -> task<> {
      raw_peer peer{must(co_await server.accept())};
      co_await peer.send(each.hex, each.size);
      if (each.expected != errc::disconnected) co_await peer.until_closed();
    };
    const queue_pair_options options{.timeout = each.hex.empty() ? 100ms : 30s};
    auto both = co_await when_all(connect(at, options), serve());
    must_fail(std::get<0>(both), each.expected);
  }
}

TASK_TEST_CASE("an impossible frame ends that connection alone") {
  static constexpr std::array<std::string_view, 11> frames{
      "00",                                                        // no such kind
      "ff",                                                        // nor this
      "0a 00 0000 01000000",                                       // counters with a payload
      "0a 00 0000 00000000 02000000",                              // one more done than was sent
      "01 00 0000 ffffffff",                                       // longer than any message
      "06 00 0000 11000000",                                       // operands too long
      "08 00 0000 09000000",                                       // more than the READ asked for
      "08 00 0000 07000000",                                       // less
      "09",                                                        // an atomic's answer to a READ
      "0b 02 0000 00000000 00000000 00000000 00000000 01000000",   // refuses what was not sent
      "0b 02 0000 00000000 00000000 00000000 00000000 ffffffff"};  // nor was this
  listener server = co_await loopback_listener();
  connection bystander = co_await connected_to(server, 8, over_loopback);
  for (const std::string_view frame : frames) {
    CAPTURE(frame);
    raw_connection link = co_await raw_connection::make(server);
    receive_request receive = co_await posted_receive(link.qp, link.memory);
    send_request read = link.qp.prepare_read(link.memory.slice(0, 8), {4096, 8, 1});
    must(read.post());
    co_await link.peer.skip(header_size);

    bytes wire = from_hex(frame, header_size + 32);
    fill(std::span{wire}.subspan(header_size), 1);
    co_await link.peer.send(wire);
    must_fail(co_await read.completion(), errc::disconnected);
    must_fail(co_await receive.completion(), errc::disconnected);
    must_fail(link.qp.status(), errc::protocol_violation);
    co_await link.peer.until_closed();
    CHECK(is_zero(link.memory.bytes()));
  }
  co_await check_alive(bystander);
}

TASK_TEST_CASE("a request whose bounds wrap or whose word is misaligned is refused") {
  listener server = co_await loopback_listener();
  struct attempt {
    std::string_view start;
    std::uint64_t offset;
    bool from_the_top;
    std::string_view refusal;
  };
  static constexpr std::array<attempt, 4> attempts{{{"03 00 0000 10000000", 8, true, "0b 02"},
                                                    {"05 00 0000 00000040", 0, false, "0b 02"},
                                                    {"06 00 0000 10000000", mib, false, "0b 02"},
                                                    {"06 00 0000 10000000", 4, false, "0b 01"}}};
  for (const attempt& each : attempts) {
    CAPTURE(each.start);
    raw_connection link = co_await raw_connection::make(server);
    const std::uint64_t at = each.from_the_top ? -each.offset : link.open.address() + each.offset;
    const std::string frame = fmt::format("{} 00000000 00000000 {} 00000000 {} {:f>32}", each.start,
                                          little(link.open.key()), little(at), "");
    co_await link.peer.send(frame);
    co_await link.peer.expect(each.refusal, header_size);
    co_await check_ended(link.qp);
    CHECK(is_zero(link.memory.bytes()));
  }
}

TASK_TEST_CASE("a peer that has more READs under way than was agreed is cut off") {
  listener server = co_await loopback_listener({.incoming_reads = 2, .rnr_retry = 0});
  raw_connection link = co_await raw_connection::make(server);
  const std::string read = fmt::format("05 00 0000 00001000 00000000 00000000 {} 00000000 {}",
                                       little(link.open.key()), little(link.open.address()));
  const std::string three = read + read + read;
  co_await link.peer.send(three);
  must(co_await link.qp.wait_closed());
  must_fail(link.qp.status(), errc::protocol_violation);
}

TASK_TEST_CASE("a frame that is cut short is never a message") {
  listener server = co_await loopback_listener();
  for (const std::size_t size : {std::size_t{9}, header_size, header_size + 99}) {
    raw_connection link = co_await raw_connection::make(server);
    receive_request receive = co_await posted_receive(link.qp, link.memory);
    co_await link.peer.send("01 00 0000 64000000", size);
    link.peer.close();
    must_fail(co_await receive.completion(), errc::disconnected);
  }
}

TASK_TEST_CASE("a WRITE that is half through stops when its region goes") {
  listener server = co_await loopback_listener();
  raw_connection link = co_await raw_connection::make(server);
  bytes own(32 * kib);
  std::optional<region> brief = must(link.qp.domain().register_memory(own, any_access));
  const remote_slice open = must(link.qp.describe(*brief));
  const std::string start = fmt::format("03 00 0000 00800000 00000000 00000000 {} 00000000 {} ff",
                                        little(open.key()), little(open.address()));
  co_await link.peer.send(start);
  co_await eventually([&] { return !is_zero(own); });
  brief.reset();
  const bytes more = pattern(100, 1);
  co_await link.peer.send(more);
  co_await link.peer.expect_after_signs_of_life("0a", "0b 02");
  co_await check_ended(link.qp);
  CHECK(is_zero(std::span{own}.subspan(1)));
}

TASK_TEST_CASE("random frames touch no memory but the posted receive's") {
  listener server = co_await loopback_listener();
  std::minstd_rand random;
  for (int round = 0; round < 200; ++round) {
    raw_connection link = co_await raw_connection::make(server);
    const receive_request receive = co_await posted_receive(link.qp, link.memory.slice(0, 16));
    // Small values in few places, or hardly any frame would pass the first check.
    bytes noise(4 * header_size);
    for (std::size_t at = 0; at < noise.size(); at += 4) {
      if (at % header_size == 0 || random() % 4 == 0)
        noise[at] = static_cast<std::byte>(random() % 17);
    }
    co_await link.peer.send(noise);
    link.peer.close();
    must(co_await link.qp.wait_closed());
    CHECK(is_zero(link.memory.bytes().subspan(16)));
  }
}

}  // namespace
}  // namespace adverb::test
