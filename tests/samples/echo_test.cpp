#include <fmt/format.h>

#include <csignal>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view endless = "--count 1000000000 --size 256k";

task<> check_echoes(const running_server& server) {
  process client = echo_client(server.address, "--count 3");
  co_await check_succeeds(client, "3 x 64 bytes echoed and verified");
}

/// Gives the reply's length, having changed the second message into that reply.
using forgery = std::uint64_t (*)(std::span<std::byte> second, std::span<const std::byte> first);

/// Plays a server that answers the first message rightly, and the second with `forge`.
task<> check_forgery_is_caught(forgery forge, std::string complaint) {
  channel_listener server = co_await listening_for_channels();
  process client = echo_client(server.local_address(), "--count 2 --size 100");
  channel peer = must(co_await server.accept());
  const message first = must(co_await peer.receive());
  must(co_await peer.send(first.bytes()));
  std::vector<std::byte> second(200);
  must(co_await peer.receive(second));
  const std::uint64_t length = forge(second, first.bytes());
  must(co_await peer.send(std::span{second}.first(length)));
  co_await check_fails(client, 1, complaint);
  CHECK(client.errors().starts_with("adverb-echo: message 2 of 2: "));
}

CONFORMANCE_CASE("adverb-echo echoes messages of every size, and names the transport") {
  running_server server = co_await start_server("adverb-echo");
  struct run {
    std::string_view options;
    std::string_view summary;
  };
  static constexpr std::array runs{
      run{"", "100 x 64 bytes"},
      run{"--count 5 --size 0", "5 x 0 bytes"},
      run{"--count 5 --size 1", "5 x 1 bytes"},
      run{"--count 5 --size 4k", "5 x 4096 bytes"},
      run{"--count 3 --size 1000003", "3 x 1000003 bytes"},
      run{"--count 1 --size 8MiB", "1 x 8388608 bytes"},
  };
  for (const run& each : runs) {
    process client = echo_client(server.address, each.options);
    co_await check_succeeds(client, fmt::format("{} echoed and verified", each.summary));
    co_await check_succeeds(client,
                            "transport " + server.address.substr(0, server.address.find(':')));
  }
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("adverb-echo serves clients while others are busy, paused or killed") {
  running_server server = co_await start_server("adverb-echo");
  process paused = echo_client(server.address, endless);
  process killed = echo_client(server.address, endless);
  co_await paused.first_line();
  co_await killed.first_line();
  paused.signal(SIGSTOP);

  std::vector<process> others;
  for (int i = 1; i <= 3; ++i) {
    others.push_back(echo_client(server.address, fmt::format("--count 100 --size {}k", i)));
  }
  co_await others.front().first_line();
  killed.signal(SIGKILL);
  for (process& client : others) co_await check_succeeds(client, "verified");

  const int status = co_await killed.finish();
  CHECK(status == 128 + SIGKILL);
  co_await check_echoes(server);
  co_await stop_server(server);
}

CONFORMANCE_CASE(
    "a signal stops a two-core server under load, and its clients say why they failed") {
  for (const int signal : {SIGINT, SIGTERM}) {
    running_server server = co_await start_server("adverb-echo", "--cores 2");
    std::array clients{echo_client(server.address, endless), echo_client(server.address, endless),
                       echo_client(server.address, "--count 1000000000")};
    for (process& client : clients) co_await client.first_line();
    server.program.signal(signal);
    co_await check_succeeds(server.program);
    for (process& client : clients) {
      co_await check_fails(client, 1, "adverb-echo: message ");
      CHECK(client.errors().find("verify") == std::string::npos);
    }
  }
}

CONFORMANCE_CASE("adverb-echo's client notices a killed server, and is then refused") {
  running_server server = co_await start_server("adverb-echo");
  process client = echo_client(server.address, endless);
  co_await client.first_line();
  server.program.signal(SIGKILL);
  co_await check_fails(client, 1, "adverb-echo: message ");

  co_await server.program.finish();
  process late = echo_client(server.address);
  co_await check_fails(late, 1, "refused");
}

CONFORMANCE_CASE("adverb-echo's client gives up on a paused server, which then carries on") {
  running_server server = co_await start_server("adverb-echo");
  process client = echo_client(server.address, "--count 1000000000 --timeout 2");
  co_await client.first_line();
  server.program.signal(SIGSTOP);
  co_await check_fails(client, 1, "timed out");
  process late = echo_client(server.address, "--timeout 0.2");
  co_await check_fails(late, 1, "timed out");

  server.program.signal(SIGCONT);
  co_await check_echoes(server);
  co_await stop_server(server);
}

CONFORMANCE_CASE("adverb-echo's client catches a reply that is damaged, stale, short or long") {
  using bytes = std::span<std::byte>;
  using earlier = std::span<const std::byte>;
  const forgery damage = [](bytes second, earlier) -> std::uint64_t {
    second[99] ^= std::byte{1};
    return 100;
  };
  const forgery repeat = [](bytes second, earlier first) -> std::uint64_t {
    std::ranges::copy(first, second.begin());
    return 100;
  };
  const forgery shorten = [](bytes, earlier) -> std::uint64_t { return 99; };
  const forgery lengthen = [](bytes, earlier) -> std::uint64_t { return 101; };

  co_await check_forgery_is_caught(damage, "byte 99 is");
  co_await check_forgery_is_caught(repeat, "byte 0 is");
  co_await check_forgery_is_caught(shorten, "got 99 bytes, not 100");
  co_await check_forgery_is_caught(lengthen, "got 101 bytes, not 100");
}

CONFORMANCE_CASE("adverb-echo's server fails on a port that is taken") {
  const listener first = must(co_await listen(address_under_test(), usual_options()));
  process second{"adverb-echo serve " + first.local_address()};
  co_await check_fails(second, 1, "address in use");
  CHECK(second.output() == "");
}

TASK_TEST_CASE("adverb-echo connects from the address that --from names") {
  listener server = must(co_await listen("tcp://127.0.0.1:0"));
  process client{fmt::format("adverb-echo send {} --from 127.0.0.2", server.local_address())};
  connection_request request = must(co_await server.next_request());
  CHECK(must(address::parse(request.peer_address())).host() == "127.0.0.2");
  must(request.reject());
  co_await check_fails(client, 1, "not for channels");
}

}  // namespace
}  // namespace adverb::test
