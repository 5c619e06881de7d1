#include <nlohmann/json.hpp>

#include "support/process.hpp"

namespace adverb::test {
namespace {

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

TASK_TEST_CASE("adverb-perf sweeps sizes into a table, and its server outlives a bad client") {
  running_server server = co_await await_listening(process{"adverb-perf serve 127.0.0.1:0"});
  channel bad = must(co_await channel::connect(server.address));
  must(co_await bad.send("read_lat 99999999999 1"));
  must_fail(co_await bad.receive(), errc::disconnected);

  process client{fmt::format("adverb-perf run {} --test channel_rate --seconds 0.002 --idle 3",
                             server.address)};
  co_await check_succeeds(client, "channel_rate shm          1048576");
  CHECK(std::ranges::count(client.output(), '\n') == 12);
  co_await stop_server(server);
}

}  // namespace
}  // namespace adverb::test
