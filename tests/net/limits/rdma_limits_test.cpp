#include <deque>

#include "limits.hpp"

namespace adverb::test {
namespace {

// These change the VM's settings or name its addresses, and so run nowhere else.

bool lacks_vm() {
  if (!in_vm()) skip("only an RDMA device has these limits: see ./dev test-rdma");
  return !in_vm();
}

/// Connects until `server` refuses, and checks that it says `limit` to the clients, and logs it
/// once.
task<> check_refuses_for(const running_server& server, std::string limit) {
  std::deque<channel> clients;
  for (int refusals = 0; refusals < 3;) {
    result<channel> client = co_await channel::connect(server.address, usual_channel_options());
    if (client) {
      clients.push_back(std::move(*client));
      REQUIRE(clients.size() < 20);
    } else {
      must_lack(client, limit);
      ++refusals;
    }
  }
  for (channel& client : clients) co_await check_echoed(client);
  co_await eventually([&] { return lines_with(server.program.errors(), limit) > 0; });
  CHECK_MESSAGE(lines_with(server.program.errors(), limit) == 1, server.program.errors());
}

CONFORMANCE_CASE("a server out of lockable memory tells its clients") {
  if (lacks_vm()) co_return;
  const running_server server = co_await start_echo_server(address_under_test());
  set_limit(server.program.id(), RLIMIT_MEMLOCK, 128 * kib);
  co_await check_refuses_for(server, "RLIMIT_MEMLOCK");
}

CONFORMANCE_CASE("a server that may make no more of the device's objects tells its clients") {
  if (lacks_vm()) co_return;
  const std::string groups = fmt::format("/tmp/cgroups-{}", ::getpid());
  std::filesystem::create_directory(groups);
  REQUIRE(::mount("none", groups.c_str(), "cgroup2", 0, nullptr) == 0);
  write_file(groups + "/cgroup.subtree_control", "+rdma");
  const std::string group = groups + "/limited";
  std::filesystem::create_directory(group);
  // Each number stops a connection at another of its objects.
  for (int objects = 0; objects < 7; ++objects) {
    CAPTURE(objects);
    const running_server server = co_await start_echo_server(address_under_test());
    for (const char* device : {"rxe0", "rxe1", "siw0"}) {
      write_file(group + "/rdma.max", fmt::format("{} hca_object={}", device, objects));
    }
    write_file(group + "/cgroup.procs", std::to_string(server.program.id()));
    co_await check_refuses_for(server, "rdma.max");
  }
  ::umount(groups.c_str());
}

task<> connect_past_other_addresses() {
  listener server = must(co_await listen(address_under_test()));
  const address at = must(address::parse(server.local_address()));
  const queue_pair_options options{.timeout = 20s};
  // The first is silent or unreachable, on the same network. The second refuses.
  const std::string vacant = at.host().substr(0, at.host().rfind('.')) + ".99";
  const char* const other = at.host() == "10.77.0.1" ? "10.78.0.1" : "10.77.0.1";
  const std::string to = fmt::format("rdma://many:{}", at.port());
  write_file("/etc/hosts", fmt::format("{} many\n{} many\n{} many\n", vacant, other, at.host()));
  // Left alone, the resolver would put the address that is its own source first.
  write_file("/etc/gai.conf", fmt::format("precedence ::ffff:{}/128 50\n"
                                          "precedence ::ffff:{}/128 40\n"
                                          "precedence ::/0 10\n",
                                          vacant, other));
  auto ends = co_await when_all(connect(to, options), server.accept());
  REQUIRE(must(std::move(std::get<0>(ends))).peer_address() == server.local_address());
}

PLAIN_CONFORMANCE_CASE("rdma:// goes past a name's addresses that are silent or refuse") {
  if (lacks_vm()) return;
  check_in_child([] {
    // The providers are listed in /etc.
    const std::vector<device> loaded = must(device::list());
    isolate_names();
    run(connect_past_other_addresses);
  });
}

}  // namespace
}  // namespace adverb::test
