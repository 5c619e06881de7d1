#include <csignal>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("each host loop serves echo beside its own timer, and stops cleanly") {
  for (const char* host : {"adverb-embed-epoll", "adverb-embed-libuv", "adverb-embed-asio"}) {
    CAPTURE(std::string_view{host});
    running_server server = co_await start_server(host, "--tick 0.02");
    process flooding = echo_client(server.address, "--count 1000000000 --size 100k");
    co_await flooding.first_line();
    const std::size_t printed = server.program.output().size();
    co_await eventually([&] { return server.program.output().size() > printed + 30; });
    process client = echo_client(server.address, "--count 20 --size 20k");
    co_await check_succeeds(client, "verified");
    co_await stop_server(server);

    const channel_listener taken = co_await listening_for_channels();
    process late{fmt::format("{} serve {}", host, taken.local_address())};
    co_await check_fails(late, 1, "address in use");
  }
}

CONFORMANCE_CASE("SIGUSR1 makes a server print its counters and what it waits for") {
  running_server server = co_await start_server("adverb-echo", "--cores 2");
  channel peer = must(co_await channel::connect(server.address, usual_channel_options()));
  co_await check_echoed(peer);
  server.program.signal(SIGUSR1);
  co_await eventually(
      [&] { return server.program.errors().find("core 1: 0 connections") != std::string::npos; });
  const std::string report = server.program.errors();
  CAPTURE(report);
  CHECK(report.find("core 0: 1 connections, ") != std::string::npos);
  CHECK(report.find("accept on " + server.address + ", for ") != std::string::npos);
  CHECK(report.find("receive from " + peer.local_address() + ", for ") != std::string::npos);
  CHECK(report.find("samples/echo/server.cpp:") != std::string::npos);
  co_await check_echoed(peer);
  co_await stop_server(server);
}

}  // namespace
}  // namespace adverb::test
