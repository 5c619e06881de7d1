#include <csignal>

#include "limits.hpp"

namespace adverb::test {
namespace {

/// Returns the moment that the process can be waited for.
void kill_and_wait(const process& program) {
  program.signal(SIGKILL);
  siginfo_t ended{};
  REQUIRE(::waitid(P_PID, static_cast<id_t>(program.id()), &ended, WEXITED | WNOWAIT) == 0);
}

CONFORMANCE_CASE("the address of a server with a client is in use, and free once it is killed") {
  for (const std::string& at : addresses_under_test()) {
    CAPTURE(at);
    for (int round = 0; round < 3; ++round) {
      const running_server server = co_await start_echo_server(at);
      channel client = must(co_await channel::connect(server.address, usual_channel_options()));
      co_await check_echoed(client);
      must_fail(co_await channel::listen(server.address), errc::address_in_use);
      kill_and_wait(server.program);
      channel_listener next =
          must(co_await channel::listen(server.address, usual_channel_options()));
      client.abort();
      channel_pair link = co_await channels_to(next);
      co_await check_alive(link);
    }
  }
}

TASK_TEST_CASE("the port of a socket_listener is in use, and free once its process is killed") {
  for (int round = 0; round < 3; ++round) {
    const running_server server = co_await start_echo_server("127.0.0.1:0", "socket");
    const address at = must(address::parse(server.address));
    const socket_address local = must(socket_address::parse(at.host(), at.port()));
    stream_socket client = must(co_await stream_socket::connect(local));
    std::array<std::byte, 1> none{};
    const std::size_t count = must(co_await client.read_some(none));
    CHECK(count == 0);
    must_fail(socket_listener::listen(local), errc::address_in_use);
    kill_and_wait(server.program);
    must(socket_listener::listen(local));
  }
}

}  // namespace
}  // namespace adverb::test
