#include <sched.h>

#include "fabric.hpp"
#include "shim/nic_shim.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("gaps, link-local and RoCE v1 entries in a GID table are passed over") {
  const front_end management;
  const shim::scoped_settings gaps{{.gid_gaps = true}};
  const rdma_port best = must(rdma_port::list()).front();
  CHECK(best.gid_index == 4);
  CHECK(best.gid_type == IBV_GID_TYPE_ROCE_V2);
  channel_listener server = must(co_await channel::listen(front_end::address, on_devices("rxe0")));
  channel_pair link = co_await channels_to(server, on_devices("rxe1"));
  CHECK(link.client.transport() == transport::rdma);
  co_await check_alive(link);
}

CONFORMANCE_CASE("the smaller MTU is used, and the service level is asked for") {
  const front_end management;
  const shim::scoped_settings small{"rxe1", {.port_mtu = IBV_MTU_1024}};
  listener server = must(co_await listen(front_end::address, on_devices("rxe0").connection));
  const shim::call_log log;
  connection link =
      co_await connected_to(server, 64 * kib, {.devices = "rxe1", .service_level = 5});
  CHECK(attributes_of(link.server).path_mtu == IBV_MTU_1024);
  must(co_await link.client.read(link.local, link.remote));
  std::size_t paths = 0;
  for (const shim::call& each : log.calls(shim::verb::modify_qp)) {
    if ((each.mask & IBV_QP_AV) == 0) continue;
    CHECK(each.attributes.ah_attr.sl == (each.device == "rxe1" ? 5 : 0));
    ++paths;
  }
  CHECK(paths == 4);
}

CONFORMANCE_CASE(
    "a port that is down, or a device that refuses queue pairs, gives way to another") {
  const front_end management;
  listener server = must(co_await listen(front_end::address, on_devices("").connection));
  const std::vector<shim::settings> faults{{.port_state = IBV_PORT_DOWN},
                                           {.queue_pair_error = EOPNOTSUPP}};
  for (const shim::settings& fault : faults) {
    const shim::scoped_settings first{"rxe0", fault};
    connection link = co_await connected_to(server, 8, on_devices("").connection);
    CHECK(link.client.device().name() == "rxe1");
    CHECK(link.server.device().name() == "rxe1");
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE("a fallback is logged also when the listener's only port is down") {
  const front_end management;
  const shim::scoped_settings down{"rxe0", {.port_state = IBV_PORT_DOWN}};
  channel_listener server = must(co_await channel::listen(front_end::address, on_devices("rxe0")));
  const log_capture log;
  const channel_options options{.connection = {.transports = {transport::rdma, transport::tcp}}};
  const channel_pair link = co_await channels_to(server, options);
  CHECK(link.client.transport() == transport::tcp);
  CHECK(count_logged(log, "fell back to TCP") == 1);
}

CONFORMANCE_CASE("a device without a node GUID gives rdma:// an error, and serves a bare address") {
  const shim::scoped_settings blank{"rxe0", {.zero_guid = true}};
  check_mentions(error_of(co_await listen("rdma://10.77.0.1:0"), errc::no_device),
                 "node GUID of 0");
  check_mentions(error_of(co_await connect("rdma://10.77.0.1:1"), errc::no_device),
                 "node GUID of 0");
  const log_capture log;
  listener everywhere = must(co_await listen("rdma://0.0.0.0:0"));
  CHECK(count_logged(log, "node GUID of 0") == 1);
  const std::string to_blank =
      fmt::format("rdma://10.77.0.1:{}", must(address::parse(everywhere.local_address())).port());
  const queue_pair_options from_other{.source = must(socket_address::parse("10.77.0.2"))};
  must_fail(co_await connect(to_blank, from_other), {errc::refused, errc::rejected});

  channel_listener server = must(co_await channel::listen("10.77.0.1:0"));
  channel_pair link = co_await channels_to(server, {});
  CHECK(link.client.device().name() == "rxe0");
  co_await check_alive(link);
}

process under_shim(std::string_view settings, std::string_view command) {
  return process{
      fmt::format("env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD={} ADVERB_SHIM={} {}",
                  shim::library_path(), settings, command)};
}

CONFORMANCE_CASE("a device like EFA, or one that does not answer, is passed over with a word") {
  const std::string faults = "rxe0:efa,siw0:query_error=5";
  process info = under_shim(faults, "adverb-info");
  co_await check_succeeds(info, "problem: use rxe0: ");
  co_await check_succeeds(info, "it has no reliable connections");
  co_await check_succeeds(info, "the kernel has siw0, but");
  co_await check_succeeds(info, "best first:\n  rxe1:1");
  CHECK(info.output().find("device rxe0") == std::string::npos);

  // It registers its store with every device that it uses.
  const front_end management;
  running_server server = co_await await_listening(
      under_shim(faults, fmt::format("adverb-kv serve {}", front_end::address)));
  process put = under_shim(
      faults, fmt::format("ADVERB_TRANSPORTS=rdma adverb-kv set {} k v", server.address));
  const int status = co_await put.finish();
  CHECK(status == 0);
  CHECK(server.program.errors().find("adverb passes this device over") != std::string::npos);
}

CONFORMANCE_CASE("a device tells where it sits, and the nearer one is preferred") {
  cpu_set_t allowed{};
  REQUIRE(::sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  REQUIRE(CPU_COUNT(&allowed) == 2);
  const shim::fake_sysfs far{"rxe0", "0000:af:00.1", 1, "1,8-15"};
  const shim::fake_sysfs near{"rxe1", "0000:3b:00.0", 0, "0-7"};
  const device card = device_named("rxe0");
  CHECK(card.pci_address() == "0000:af:00.1");
  CHECK(card.numa_node() == 1U);
  CHECK(card.nearby_cpus() == std::vector<std::size_t>(1, 1));
  CHECK(device_named("rxe1").nearby_cpus().size() == 2);
  CHECK(must(rdma_port::list()).front().device.name() == "rxe1");

  const reactor_group beside{{.reactor = default_options(), .cpus = card.nearby_cpus()}};
  const auto where = []() -> task<int> { co_return ::sched_getcpu(); };
  const int cpu = must(co_await run_on(beside[0], where));
  CHECK(cpu == 1);

  process info = under_shim("rxe1:zero_guid,rxe0:sysfs=" + far.path(), "adverb-info");
  co_await check_succeeds(info, "device rxe0 (roce)\n  PCI address 0000:af:00.1\n  NUMA node 1\n");
  co_await check_succeeds(info, ": 10.77.0.1, RoCE v2, on roce0\n");
  co_await check_succeeds(info, "rxe1 has a node GUID of 0");
}

}  // namespace
}  // namespace adverb::test
