#include <set>
#include <stdexcept>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

task<result<channel>> connect_to(const channel_listener& server) {
  return channel::connect(server.local_address(), usual_channel_options());
}

CONFORMANCE_CASE("a handler that throws aborts its own channel alone, and the log hook hears") {
  const log_capture log;
  channel_listener server = co_await listening_for_channels();
  auto handler = [](channel peer) -> task<> {
    const message first = must(co_await peer.receive());
    if (first.text() == "throw") throw std::runtime_error{"as asked"};
    co_await echo_messages(std::move(peer));
  };
  auto use = [&]() -> task<> {
    channel good = must(co_await connect_to(server));
    channel bad = must(co_await connect_to(server));
    must(co_await good.send("hello"));
    must(co_await bad.send("throw"));
    must_fail(co_await bad.receive(), errc::disconnected);
    co_await check_echoed(good);
  };
  co_await while_serving(server.serve(handler), use());
  REQUIRE(log.entries.size() == 1);
  CHECK(log.entries[0] == errc::handler_failed);
  check_mentions(log.entries[0], "as asked");
}

CONFORMANCE_CASE(
    "a handler's error aborts its channel, unless the peer closed or the server drains") {
  const log_capture log;
  channel_listener server = co_await listening_for_channels();
  auto handler = [](channel peer) -> task<result<void>> {
    for (;;) {
      ADVERB_CO_TRY(const message request, co_await peer.receive());
      if (request.text() == "fail") co_return error{errc::not_found}.with_cause("as asked");
      if (request.text() == "finish") co_return {};
      ADVERB_CO_TRY(co_await peer.send(request.bytes()));
    }
  };
  std::vector<channel> clients;
  auto use = [&]() -> task<> {
    while (clients.size() < 4) {
      clients.push_back(must(co_await connect_to(server)));
      co_await check_echoed(clients.back());
    }
    must(co_await clients[0].send("fail"));
    must_fail(co_await clients[0].receive(), errc::disconnected);
    must(co_await clients[1].send("finish"));
    must_fail(co_await clients[1].receive(), errc::end_of_stream);
    must(co_await clients[2].close());
  };
  co_await while_serving(server.serve(handler), use());
  must_fail(co_await clients[3].receive(), errc::end_of_stream);
  REQUIRE(log.entries.size() == 1);
  CHECK(log.entries[0] == errc::not_found);
  check_mentions(log.entries[0], "as asked");
}

CONFORMANCE_CASE(
    "a reply that a handler's end_of_stream or cancelled cuts short does not look whole") {
  const log_capture log;
  channel_listener server = co_await listening_for_channels();
  // By reference, which is valid until the handler's task has ended.
  auto handler = [](channel&& peer) -> task<result<void>> {
    ADVERB_CO_TRY(const message request, co_await peer.receive());
    ADVERB_CO_TRY(co_await peer.send("first half"));
    ADVERB_CO_TRY(co_await peer.receive());
    if (request.text() == "upstream ends") co_return errc::end_of_stream;
    if (request.text() == "subtask is cancelled") co_return errc::cancelled;
    ADVERB_CO_TRY(co_await peer.send("working"));
    co_return co_await sleep_for(1h);
  };
  std::vector<channel> clients;
  auto use = [&]() -> task<> {
    const std::array requests{"upstream ends", "subtask is cancelled", "outlast the drain"};
    for (const char* const request : requests) {
      clients.push_back(must(co_await connect_to(server)));
      must(co_await clients.back().send(request));
      must(co_await clients.back().receive());
      must(co_await clients.back().send("go on"));
    }
    must_fail(co_await clients[0].receive(), errc::disconnected);
    must_fail(co_await clients[1].receive(), errc::disconnected);
    must(co_await clients[2].receive());
  };
  co_await while_serving(server.serve(handler, {.drain_period = 1ms}), use());
  must_fail(co_await clients[2].receive(), errc::disconnected);
  CHECK(log.entries.size() == 3);
}

CONFORMANCE_CASE("a full server rejects a peer, and takes it once another has left") {
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel first = must(co_await connect_to(server));
    channel second = must(co_await connect_to(server));
    check_mentions(error_of(co_await connect_to(server), errc::rejected), "limit of connections");
    channel_options patient = usual_channel_options();
    patient.retry_for = 60s;
    auto [third, closed] =
        co_await when_all(channel::connect(server.local_address(), patient), first.close());
    must(closed);
    co_await check_echoed(third.value());
    co_await check_echoed(second);
  };
  co_await while_serving(server.serve(echo_messages, {.max_connections = 2}), use());
}

CONFORMANCE_CASE("a stopped server finishes the requests that it has begun, and takes no more") {
  channel_listener server = co_await listening_for_channels();
  event begun;
  event stop;
  auto slow_echo = [&](channel peer) -> task<> {
    while (const result<message> request = co_await peer.receive()) {
      begun.set();
      must(co_await stop.wait());
      must(co_await sleep_for(20ms));
      must(co_await peer.send(request->bytes()));
    }
  };
  auto use = [&]() -> task<> {
    channel idle = must(co_await connect_to(server));
    channel busy = must(co_await connect_to(server));
    co_await send_pattern(busy, 10, 1);
    must(co_await begun.wait());
    stop.set();
    co_await expect_pattern(busy, 10, 1);
    must_fail(co_await busy.receive(), errc::end_of_stream);
    must_fail(co_await idle.receive(), errc::end_of_stream);
    must_fail(co_await connect_to(server), errc::refused);
  };
  auto both = co_await when_all(
      when_any(server.serve(slow_echo, {.drain_period = 1h}), stop.wait()), use());
  must(std::get<0>(std::get<0>(both).results));
}

CONFORMANCE_CASE("a message that its sender cancelled does not hold a draining server up") {
  channel_listener server = co_await listening_for_channels();
  event cancelled;
  auto read_late = [&](channel peer) -> task<> {
    must(co_await cancelled.wait());
    must_fail(co_await peer.receive(), errc::cancelled);
  };
  std::optional<channel> client;
  auto use = [&]() -> task<> {
    client = must(co_await connect_to(server));
    const std::vector<std::byte> too_much(mib);
    must_fail(co_await with_timeout(20ms, client->send(too_much)), errc::timed_out);
    cancelled.set();
  };
  co_await while_serving(server.serve(read_late, {.drain_period = 1h}), use());
}

CONFORMANCE_CASE("a handler that outlasts the drain period is stopped") {
  channel_listener server = co_await listening_for_channels();
  std::optional<result<void>> slept;
  auto stuck = [&](channel peer) -> task<> {
    must(co_await peer.send("here"));
    slept = co_await sleep_for(1h);
  };
  std::optional<channel> client;
  auto use = [&]() -> task<> {
    client = must(co_await connect_to(server));
    must(co_await client->receive());
  };
  co_await while_serving(server.serve(stuck, {.drain_period = 10ms}), use());
  must_fail(slept.value(), errc::cancelled);
}

CONFORMANCE_CASE("a server spreads its connections over a group of reactors") {
  const reactor_group cores{{.count = 3, .reactor = {.wait = wait_policy::sleep}}};
  channel_listener server = co_await listening_for_channels();
  auto name_the_core = [&cores](channel peer) -> task<> {
    const std::string name = std::to_string(cores.current_index().value());
    (co_await peer.send(name)).value();
    co_await echo_messages(std::move(peer));
  };
  std::multiset<std::string> names;
  auto client = [&](channel peer) -> task<> {
    for (std::size_t i = 0; i < scaled(50, 5000); ++i)
      co_await check_echoed(peer, i * 997 % 40'000, i);
  };
  auto use = [&]() -> task<> {
    std::vector<task<>> clients;
    while (clients.size() < 6) {
      channel peer = must(co_await connect_to(server));
      const message name = must(co_await peer.receive());
      names.emplace(name.text());
      clients.push_back(client(std::move(peer)));
    }
    co_await when_all(std::move(clients));
  };
  co_await while_serving(server.serve(name_the_core, {.reactors = &cores}), use());
  CHECK(names == std::multiset<std::string>{"0", "0", "1", "1", "2", "2"});
}

CONFORMANCE_CASE("a peer on another core writes memory while its owner does") {
  const reactor_group cores{{.count = 1, .reactor = default_options()}};
  const protection_domain domain = must(protection_domain::create());
  const region shared = must(domain.allocate(kib, any_access));
  channel_options options = usual_channel_options();
  options.connection.domain = &domain;
  channel_listener server = co_await listening_for_channels(options);
  auto expose = [&shared](channel peer) -> task<> {
    const auto where = peer.describe(shared).value().encode();
    (co_await peer.send(where)).value();
    co_await echo_messages(std::move(peer));
  };
  auto use = [&]() -> task<> {
    channel peer = must(co_await connect_to(server));
    const message where = must(co_await peer.receive());
    const remote_slice window = must(remote_slice::decode(where.bytes()));
    const region own = must(peer.domain().allocate(kib, access::read_target));
    for (std::size_t i = 0; i < 20; ++i) {
      fill(shared.bytes(), i);
      must(co_await peer.read(own, window));
      CHECK(holds(own.bytes(), i));
      must(co_await peer.write(own, window));
      must(co_await peer.flush(window));
    }
  };
  co_await while_serving(server.serve(expose, {.reactors = &cores}), use());
}

CONFORMANCE_CASE("a plain listener's request can be accepted as a channel, if it is from one") {
  const std::string at = address_under_test();
  listener server = must(co_await listen(at, usual_options()));
  const protection_domain own = must(protection_domain::create());
  channel_options options = usual_channel_options();
  options.connection.domain = &own;
  auto accept_next = [&]() -> task<result<channel>> {
    co_return co_await channel::accept(must(co_await server.next_request()), options);
  };
  auto [client, accepted] = co_await when_all(
      channel::connect(server.local_address(), usual_channel_options()), accept_next());
  channel_pair link{must(std::move(client)), must(std::move(accepted))};
  co_await check_alive(link);
  const region memory = must(own.allocate(kib, access::remote_read));
  must(link.server.describe(memory));

  auto [pair, refused] =
      co_await when_all(connect(server.local_address(), usual_options()), accept_next());
  must_fail(pair, errc::rejected);
  must_fail(refused, errc::protocol_violation);
}

}  // namespace
}  // namespace adverb::test
