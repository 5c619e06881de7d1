#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

task<> check_transport(std::string server_command, std::string client_prefix, std::string said) {
  running_server server = co_await await_listening(process{server_command});
  process client{
      fmt::format("{} adverb-echo send {} --count 3 --timeout 60", client_prefix, server.address)};
  co_await check_succeeds(client, said);
  co_await stop_server(server);
}

TASK_TEST_CASE("a bare address gets shared memory between processes of one host") {
  co_await check_transport("adverb-echo serve 127.0.0.1:0", "", "transport shm");
}

TASK_TEST_CASE("a bare address gets RDMA where there is a device, also between namespaces") {
  if (!in_vm()) co_return skip("the devices exist only in the VM: see ./dev test-rdma");
  co_await check_transport("adverb-echo serve 10.77.0.1:0", "", "transport rdma, device rxe0");
  co_await check_transport("adverb-echo serve 10.78.0.1:0", "", "transport rdma, device siw0");

  for (const char* step :
       {"netns add left", "netns add right",
        "link add name cable netns left type veth peer name cable netns right",
        "-n left address add 192.0.2.1/24 dev cable", "-n right address add 192.0.2.2/24 dev cable",
        "-n left link set cable up", "-n right link set cable up"}) {
    process{fmt::format("ip {}", step)}.wait_for_success();
  }
  const std::string serve = "ip netns exec left adverb-echo serve 192.0.2.1:0";
  co_await check_transport(serve, "ip netns exec right", "transport rdma, device rxe");
  co_await check_transport(
      "env ADVERB_TRANSPORTS=shm,tcp " + serve, "ip netns exec right",
      "transport tcp, device builtin\npassed over rdma: the listener's settings "
      "do not allow it; shm: the listener is on another host");
}

}  // namespace
}  // namespace adverb::test
