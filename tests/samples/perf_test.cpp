#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "support/process.hpp"

namespace adverb::test {
namespace {

task<> copy_stream(stream_socket& from, stream_socket& to) {
  std::vector<std::byte> bytes(64 * kib);
  for (;;) {
    const result<std::size_t> size = co_await from.read_some(bytes);
    if (!size || *size == 0) break;
    const result<void> written = co_await to.write_all(std::span{bytes}.first(*size));
    if (!written) break;
  }
  ::shutdown(to.native_handle(), SHUT_WR);
}

/// Forwards one port, as `ssh -L` does.
struct port_forwarder {
  static task<> forward(stream_socket client, socket_address to) {
    result<stream_socket> server = co_await stream_socket::connect(to);
    if (server) co_await when_all(copy_stream(client, *server), copy_stream(*server, client));
  }

  task<> operator()(scope& connections) {
    while (auto client = co_await entrance.accept()) {
      ++forwarded;
      connections.spawn(forward(std::move(*client), target));
    }
  }

  socket_address target;
  socket_listener entrance =
      must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))));
  int forwarded = 0;
};

CONFORMANCE_CASE("pages_rate counts pages, and maps them only on one host") {
  running_server server = co_await start_server("adverb-perf", "--wait sleep");
  const std::string run = fmt::format(
      "adverb-perf run {} --test pages_rate --size 24 --seconds 0.02 --wait sleep --json",
      server.address);
  process plain{run};
  co_await check_succeeds(plain);
  const auto measured = nlohmann::json::parse(plain.output());
  CHECK(server.address.starts_with(measured["transport"].get<std::string>()));
  CHECK(measured["ops_per_s"] > 0);
  process mapped{run + " --memory mapped"};
  if (server.address.starts_with("shm")) {
    co_await check_succeeds(mapped, "pages_rate");
  } else {
    co_await check_fails(mapped, 1, "a server on this host");
  }
  co_await stop_server(server);
}

CONFORMANCE_CASE("each test of adverb-perf gives a result that adds up") {
  running_server server = co_await start_server("adverb-perf", "--wait sleep");
  for (const std::string_view family : {"channel", "rpc", "send", "write", "read"}) {
    for (const std::string_view kind : {"lat", "rate"}) {
      const std::string name = fmt::format("{}_{}", family, kind);
      const std::uint64_t size = kind == "lat" ? 200'000 : 100;
      process client{fmt::format(
          "adverb-perf run {} --test {} --size {} --depth 7 --seconds 0.02 --wait sleep --json",
          server.address, name, size)};
      co_await check_succeeds(client);
      const auto measured = nlohmann::json::parse(client.output());
      CAPTURE(client.output());
      CHECK(measured["test"] == name);
      CHECK(server.address.starts_with(measured["transport"].get<std::string>()));
      CHECK(measured["size"] == size);
      CHECK(measured["mib_per_s"].get<double>() * mib ==
            doctest::Approx(measured["ops_per_s"].get<double>() * static_cast<double>(size)));
      CHECK((measured["p50_ns"] > 0 && measured["p50_ns"] <= measured["p99_ns"] &&
             measured["p99_ns"] <= measured["p999_ns"]));
    }
  }
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

TASK_TEST_CASE("adverb-perf runs every test, side by side, through one forwarded port") {
  running_server server =
      co_await await_listening(process{"adverb-perf serve tcp://127.0.0.1:0 --wait sleep"});
  port_forwarder forwarder{
      must(socket_address::parse("127.0.0.1", must(address::parse(server.address)).port()))};
  std::vector<process> clients;
  for (const std::string_view test :
       {"channel_lat --memory ordinary", "channel_lat --memory registered",
        "channel_rate --memory ordinary", "channel_rate --memory registered", "rpc_lat", "rpc_rate",
        "stream_rate", "send_lat", "send_rate", "write_lat", "write_rate", "read_lat",
        "read_rate"}) {
    clients.emplace_back(
        fmt::format("adverb-perf run tcp://127.0.0.1:{} --test {} --size 200000 --depth 3 --idle 1 "
                    "--seconds 0.01 --wait sleep --from 127.0.0.1",
                    forwarder.entrance.local_address().port(), test));
  }
  const auto check_clients = [&]() -> task<> {
    for (process& each : clients) co_await check_succeeds(each, "200000");
  };
  co_await when_any(with_scope(forwarder), check_clients());
  // Each has an idle connection, a control channel and a trial's connection.
  CHECK(forwarder.forwarded == 3 * std::ssize(clients));
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

TASK_TEST_CASE("adverb-perf sweeps sizes into a table, and its server outlives a bad client") {
  running_server server = co_await await_listening(process{"adverb-perf serve 127.0.0.1:0"});
  channel bad = must(co_await channel::connect(server.address));
  must(co_await bad.send("read_lat 99999999999 1"));
  must_fail(co_await bad.receive(), errc::disconnected);
  const auto stray = co_await connect(server.address, {}, std::as_bytes(std::span{"perf 7"}));
  CHECK(stray == errc::rejected);

  process client{fmt::format("adverb-perf run {} --test channel_rate --seconds 0.002 --idle 3",
                             server.address)};
  co_await check_succeeds(client, "channel_rate shm          1048576");
  CHECK(std::ranges::count(client.output(), '\n') == 12);
  co_await stop_server(server);
}

TASK_TEST_CASE("large trials share a budget, and leave room for the default test") {
  running_server server = co_await await_listening(process{"adverb-perf serve 127.0.0.1:0"});
  std::vector<channel> large;
  while (large.size() < 2) {
    large.push_back(must(co_await channel::connect(server.address)));
    must(co_await large.back().send("read_lat 268435456 1 registered"));
    const message token = must(co_await large.back().receive());
    CHECK(token.text().find_first_not_of("0123456789") == std::string_view::npos);
  }
  process third{fmt::format("adverb-perf run {} --size 256MB", server.address)};
  co_await check_fails(third, 1, "other trials leave too little of its 1024 MiB");
  process small{fmt::format("adverb-perf run {} --size 1 --seconds 0.01", server.address)};
  co_await check_succeeds(small, "channel_lat");
  co_await stop_server(server);
}

}  // namespace
}  // namespace adverb::test
