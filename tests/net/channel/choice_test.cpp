#include <string>

#include "net/raw_peer.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

std::string port_of(const channel_listener& server) {
  return std::to_string(must(address::parse(server.local_address())).port());
}

task<> check_gets(std::string to, transport expected, std::string_view passed_over) {
  channel peer = must(co_await channel::connect(to, usual_channel_options()));
  INFO(to, " passed over ", peer.passed_over());
  CHECK(peer.transport() == expected);
  CHECK(peer.passed_over().starts_with(passed_over));
  CHECK(peer.passed_over().empty() == passed_over.empty());
  co_await check_echoed(peer, 100'000);
}

TASK_TEST_CASE("on one host a bare address gets shared memory, and the listener serves TCP too") {
  channel_listener server = must(co_await channel::listen("127.0.0.1:0"));
  CHECK(server.local_address() == "127.0.0.1:" + port_of(server));
  auto use = [&]() -> task<> {
    co_await when_all(
        check_gets(server.local_address(), transport::shm, "rdma: the listener is on loopback"),
        check_gets("localhost:" + port_of(server), transport::shm, "rdma: "),
        check_gets("tcp://" + server.local_address(), transport::tcp, ""));
    const std::string demand = "rdma://" + server.local_address();
    must_fail(co_await channel::connect(demand), errc::no_device);
  };
  co_await while_serving(server.serve(echo_messages), use());
}

TASK_TEST_CASE("a bare address reaches a listener for tcp:// only, and says so") {
  channel_listener server = must(co_await channel::listen("tcp://127.0.0.1:0"));
  co_await while_serving(server.serve(echo_messages),
                         check_gets("127.0.0.1:" + port_of(server), transport::tcp,
                                    "rdma: the listener is for tcp:// only; shm: "));
}

TASK_TEST_CASE("a late accept passes over the attempt that the client gave up") {
  channel_listener server = must(co_await channel::listen("127.0.0.1:0"));
  must_fail(co_await with_timeout(50ms, channel::connect(server.local_address())), errc::timed_out);
  channel_pair link = co_await channels_to(server);
  co_await check_alive(link);
}

TASK_TEST_CASE("a listener can't send a client to a local service with a plain name") {
  const std::string name = fmt::format("local-{}", ::getpid());
  const std::string local = "shm://" + name;
  channel_listener bystander = must(co_await channel::listen(local));
  socket_listener liar = must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))));
  const std::string at = liar.local_address().to_string();
  auto lie = [&]() -> task<> {
    raw_peer client{must(co_await liar.accept())};
    liar.close();
    co_await client.skip(greeting_size);
    const std::string offer =
        "616476 01 05 02 00 00 0000 0000" + to_hex(std::as_bytes(std::span{name}));
    co_await client.send(offer, greeting_size);
  };
  auto both =
      co_await when_all(when_any(channel::connect(at), bystander.serve(echo_messages)), lie());
  must_fail(std::get<0>(std::get<0>(both).results), errc::refused);
}

TASK_TEST_CASE("queue pairs take bare addresses too") {
  listener server = must(co_await listen("127.0.0.1:0", usual_options()));
  connection link = co_await connected_to(server);
  CHECK(link.server.transport() == transport::shm);
  co_await check_alive(link);
}

TASK_TEST_CASE("the inquiry and its answer are as documented") {
  const listener server = must(co_await listen("tcp://127.0.0.1:0"));
  raw_peer peer = co_await raw_peer::connect_to(server);
  co_await peer.send("616476 01 04", greeting_size);
  co_await peer.expect("616476 01 05 01 01", greeting_size);
  co_await peer.until_closed();
}

TASK_TEST_CASE("one listener serves peers on every RDMA device, on shared memory and on TCP") {
  if (!in_vm()) co_return skip("the devices exist only in the VM: see ./dev test-rdma");
  const reactor_group cores{{.count = 2, .reactor = default_options()}};
  channel_listener server = must(co_await channel::listen("0.0.0.0:0", usual_channel_options()));
  const std::string port = ":" + port_of(server);
  auto use = [&]() -> task<> {
    co_await when_all(check_gets("10.77.0.1" + port, transport::rdma, ""),
                      check_gets("10.77.0.2" + port, transport::rdma, ""),
                      check_gets("10.78.0.1" + port, transport::rdma, ""),
                      check_gets("127.0.0.1" + port, transport::shm, "rdma: no RDMA device"),
                      check_gets("tcp://10.77.0.1" + port, transport::tcp, ""));
  };
  co_await while_serving(server.serve(echo_messages, {.reactors = &cores}), use());
}

}  // namespace
}  // namespace adverb::test
