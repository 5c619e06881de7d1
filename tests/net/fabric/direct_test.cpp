#include <csignal>
#include <filesystem>

#include "fabric.hpp"
#include "net/raw_peer.hpp"

namespace adverb::test {
namespace {

// Connections that are set up over their TCP greeting.

/// The host has no rdma_cm while this lives.
struct without_rdma_cm {
  without_rdma_cm() { std::filesystem::rename(node, hidden); }
  without_rdma_cm(const without_rdma_cm&) = delete;
  ~without_rdma_cm() { std::filesystem::rename(hidden, node); }

  static constexpr const char* node = "/dev/infiniband/rdma_cm";
  static constexpr const char* hidden = "/dev/hidden_rdma_cm";
};

CONFORMANCE_CASE("a server on an interface without a device gets RDMA, with no rdma_cm") {
  const front_end management;
  const without_rdma_cm removed;
  must_fail(co_await listen("rdma://10.77.0.1:0"), errc::no_device);
  running_server server =
      co_await await_listening(process{fmt::format("adverb-echo serve {}", front_end::address)});
  channel client = must(co_await channel::connect(server.address, on_devices("rxe1")));
  CHECK(client.transport() == transport::rdma);
  CHECK(client.device().name() == "rxe1");
  CHECK(client.passed_over().empty());
  CHECK(client.peer_address() == "rdma://" + server.address);
  co_await check_echoed(client, mib);
  must(co_await client.close());
  co_await stop_server(server);
}

CONFORMANCE_CASE("the ends take a routable GID, and start from random sequence numbers") {
  const front_end management;
  listener server = must(co_await listen(front_end::address, on_devices("rxe0").connection));
  std::vector<std::uint32_t> starts;
  for (int round = 0; round < 3; ++round) {
    connection link = co_await connected_to(server, 8, on_devices("rxe1").connection);
    const ibv_qp_attr near = attributes_of(link.client);
    CHECK(to_string(std::bit_cast<rdma_gid>(near.ah_attr.grh.dgid)) == "10.77.0.1");
    CHECK(near.path_mtu == IBV_MTU_4096);
    CHECK(near.sq_psn == attributes_of(link.server).rq_psn);
    starts.push_back(near.sq_psn);
    co_await check_alive(link);
  }
  CHECK((starts[0] != starts[1] || starts[1] != starts[2]));
}

CONFORMANCE_CASE("an address that has a device gets that device, whatever its kind") {
  channel_listener server = must(co_await channel::listen("0.0.0.0:0", on_devices("")));
  const unsigned port = must(address::parse(server.local_address())).port();
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 3> devices{
      {{"10.77.0.1", "rxe0"}, {"10.77.0.2", "rxe1"}, {"10.78.0.1", "siw0"}}};
  for (const auto& each : devices) {
    const std::string to = fmt::format("{}:{}", each.first, port);
    channel_pair link = co_await channels_by(to, server, on_devices(""));
    CHECK(link.server.device().name() == each.second);
    CHECK(link.client.device().name() == each.second);
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE("a domain without the best device gets another") {
  const front_end management;
  const std::vector<device> only(1, device_named("rxe1"));
  const protection_domain narrow = must(protection_domain::create(only));
  listener server = must(co_await listen(front_end::address, {.domain = &narrow}));
  connection link = co_await connected_to(server, 8, {});
  CHECK(link.server.device().name() == "rxe1");
  co_await check_alive(link);
}

CONFORMANCE_CASE("a server that can prepare requests only on the built-in device gets them there") {
  const front_end management;
  const std::vector<device> only(1, device::builtin());
  const protection_domain narrow = must(protection_domain::create(only));
  listener server = must(co_await listen(front_end::address));
  auto accept = [&]() -> task<queue_pair> {
    for (;;) {
      result<queue_pair> made = must(co_await server.next_request()).prepare({.domain = &narrow});
      if (made == errc::no_device) continue;
      must(co_await made.value().establish());
      co_return std::move(*made);
    }
  };
  auto [client, accepted] = co_await when_all(connect(server.local_address()), accept());
  CHECK(client.value().transport() == transport::shm);
}

CONFORMANCE_CASE("if no packet crosses the first path the next is taken, unseen by the server") {
  const front_end management;
  listener server = must(co_await listen(front_end::address, on_devices("").connection));
  const cut_cable cut;
  const queue_pair_options options = on_devices("rxe1").connection;
  queue_pair client = must(co_await prepare_connection(server.local_address(), options));
  auto accept_first = [&server]() -> task<queue_pair> {
    connection_request request = must(co_await server.next_request());
    co_return must(co_await request.accept());
  };
  auto [established, accepted] = co_await when_all(client.establish(), accept_first());
  must(established);
  CHECK(accepted.device().name() == "rxe1");
  connection link{std::move(client), std::move(accepted), 8};
  co_await check_alive(link);
}

CONFORMANCE_CASE("a path that loses its first packets is still taken") {
  const front_end management;
  channel_listener server = must(co_await channel::listen(front_end::address, on_devices("rxe0")));
  for (const bool knows_neighbour : {false, true}) {
    if (!knows_neighbour) output_of("ip neighbour flush all");
    std::optional<cut_cable> cut{std::in_place};
    auto mend = [&cut]() -> task<> {
      must(co_await sleep_for(600ms));
      cut.reset();
    };
    auto [link, mended] = co_await when_all(channels_to(server, on_devices("rxe1")), mend());
    CHECK(link.client.transport() == transport::rdma);
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE(
    "with no path the connection falls back to TCP and logs it, unless that is banned") {
  const front_end management;
  channel_listener server = must(co_await channel::listen(front_end::address, on_devices("rxe0")));
  const cut_cable cut;
  const log_capture log;
  channel_options options = on_devices("rxe1");
  options.connection.timeout = 8s;
  options.connection.transports = {transport::rdma, transport::tcp};
  channel_pair link = co_await channels_to(server, options);
  CHECK(link.client.transport() == transport::tcp);
  CHECK(link.client.passed_over().find("from 10.77.0.2 on rxe1:1 to 10.77.0.1") !=
        std::string::npos);
  CHECK(count_logged(log, "fell back to TCP") == 1);
  co_await check_alive(link);

  options.connection.transports = {transport::rdma};
  must_fail(co_await channel::connect(server.local_address(), options), errc::unreachable);
}

CONFORMANCE_CASE("an idle queue pair notices at once that its peer was killed") {
  const front_end management;
  running_server server =
      co_await await_listening(process{fmt::format("adverb-echo serve {}", front_end::address)});
  channel_options options = on_devices("rxe1");
  options.liveness_limit = 1h;
  channel client = must(co_await channel::connect(server.address, options));
  co_await check_echoed(client);
  server.program.signal(SIGKILL);
  // The reason shows that neither a retry count nor a silence did it.
  check_mentions(error_of(co_await client.receive(), errc::disconnected), "closed the connection");
}

CONFORMANCE_CASE("many clients at once all get RDMA") {
  const front_end management;
  // Each client waits for all the others, on one emulated core.
  const auto patient = [](std::string_view devices) {
    channel_options options = on_devices(devices);
    options.liveness_limit = options.connection.timeout = 10min;
    return options;
  };
  channel_listener server = must(co_await channel::listen(front_end::address, patient("")));
  auto visit = [&]() -> task<> {
    channel client = must(co_await channel::connect(server.local_address(), patient("rxe1")));
    CHECK(client.transport() == transport::rdma);
    co_await check_echoed(client);
  };
  auto crowd = [&visit]() -> task<> {
    std::vector<task<>> visits;
    while (visits.size() < 100) visits.push_back(visit());
    co_await when_all(std::move(visits));
  };
  co_await while_serving(server.serve(echo_messages), crowd());
}

CONFORMANCE_CASE(
    "a client that breaks the rules of the set-up loses its socket, and nothing else") {
  const front_end management;
  listener server = must(co_await listen(front_end::address, on_devices("rxe0").connection));
  const std::string own = "00000000000000000000ffff0a4d0002 11000000 00000000 0000 0004 01 07 0000";
  const auto message = [](std::string_view start, std::string_view address) {
    return to_hex(from_hex(start, greeting_size)) + to_hex(from_hex(address, 32));
  };
  std::string too_many_probes;
  for (int i = 0; i < 17; ++i) too_many_probes += message("616476 01 06", own);
  const std::vector<std::string> faults{
      message("616476 01 06 20", own), message("616476 01 01", ""), message("616476 01 01", own),
      message("616476 01 08", own),    message("'GET /'", ""),      too_many_probes};
  for (const std::string& fault : faults) {
    raw_peer peer = co_await raw_peer::connect_to(server);
    co_await peer.send("616476 01 04 01", greeting_size);
    co_await peer.expect("616476 01 05 03 00");
    co_await peer.send(fault);
    co_await peer.until_closed();
  }
  connection link = co_await connected_to(server, 8, on_devices("rxe1").connection);
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
