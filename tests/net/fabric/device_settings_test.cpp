#include "fabric.hpp"

namespace adverb::test {
namespace {

std::string gids_in(const std::vector<rdma_port>& ports) {
  std::string listed;
  for (const rdma_port& each : ports) listed += fmt::format("{} ", each.gid);
  return listed;
}

CONFORMANCE_CASE(
    "ports are listed with IPv4 first and link-local last, as the settings narrow them") {
  CHECK(gids_in(must(rdma_port::list())).starts_with("10.77.0.1 10.77.0.2 fd77::1 fd77::2 fe80::"));
  CHECK(gids_in(must(rdma_port::list({.devices = "rxe1:1", .gid = "fd77::/64"}))) == "fd77::2 ");
  CHECK(gids_in(must(rdma_port::list({.gid = "10.77.0.2"}))) == "10.77.0.2 ");
  CHECK(must(rdma_port::list({.devices = "rxe0", .gid = "0"})).size() == 1);
  CHECK(must(rdma_port::list({.devices = "siw0"})).empty());
  co_return;
}

CONFORMANCE_CASE("a setting that names what is not there fails with the candidates") {
  const auto check_lists = [](queue_pair_options options, std::string_view candidates) -> task<> {
    check_mentions(error_of(co_await listen("10.77.0.1:0", options), errc::invalid_argument),
                   candidates);
    check_mentions(error_of(co_await connect("10.77.0.1:1", options), errc::invalid_argument),
                   candidates);
  };
  co_await check_lists({.devices = "rxe0,mlx5_0"}, "rxe0:1, rxe1:1, siw0:1");
  co_await check_lists({.devices = "rxe0:2"}, "rxe0:1, rxe1:1, siw0:1");
  co_await check_lists({.gid = "99"}, "(10.77.0.2 on rxe1:1)");
  co_await check_lists({.devices = "rxe0", .gid = "10.77.0.2/32"}, "(10.77.0.1 on rxe0:1)");
  co_await check_lists({.pkey = 5}, "0xffff (on rxe0:1)");
}

CONFORMANCE_CASE("the environment chooses the device, the GID and the class of service") {
  const front_end management;
  const scoped_variable devices{"ADVERB_DEVICES", "rxe1"};
  const scoped_variable gid{"ADVERB_GID", "fd77::/16"};
  const scoped_variable traffic_class{"ADVERB_TYPE_OF_SERVICE", "0x68"};
  const scoped_variable level{"ADVERB_SERVICE_LEVEL", "3"};
  const scoped_variable pkey{"ADVERB_PKEY", "0x7fff"};
  listener server = must(co_await listen(front_end::address));
  connection link = co_await connected_to(server, 8, {.type_of_service = 0x20});
  CHECK(link.server.device().name() == "rxe1");
  const ibv_global_route route = attributes_of(link.server).ah_attr.grh;
  CHECK(to_string(std::bit_cast<rdma_gid>(route.dgid)) == "fd77::2");
  CHECK(route.traffic_class == 0x68);
  CHECK(attributes_of(link.client).ah_attr.grh.traffic_class == 0x20);
  co_await check_alive(link);
}

CONFORMANCE_CASE("rdma_cm keeps to the allowed devices too") {
  const queue_pair_options second{.devices = "rxe1"};
  check_mentions(error_of(co_await listen("rdma://10.77.0.1:0", second), errc::no_device),
                 "leads to rxe0:1, but devices is \"rxe1\"");
  listener server = must(co_await listen("rdma://0.0.0.0:0", second));
  const unsigned port = must(address::parse(server.local_address())).port();
  const std::string first = fmt::format("rdma://10.77.0.1:{}", port);
  must_fail(co_await connect(first, second), errc::no_device);
  check_mentions(error_of(co_await connect(first), errc::refused), "do not allow");
}

CONFORMANCE_CASE("rdma_cm keeps to the allowed GIDs, and so is no way around them") {
  const queue_pair_options ipv4{.transports = {transport::rdma}, .gid = "10.77.0.0/16"};
  const queue_pair_options ipv6{.transports = {transport::rdma}, .gid = "fd77::/64"};
  check_mentions(error_of(co_await listen("rdma://10.77.0.1:0", ipv6), errc::no_device),
                 "leads to the GID 10.77.0.1, but gid is \"fd77::/64\"");
  listener bare = must(co_await listen("10.77.0.1:0", ipv4));
  check_mentions(error_of(co_await connect(bare.local_address(), ipv6), errc::no_device),
                 "no transport is left");

  const queue_pair_options first{.gid = "10.77.0.1"};
  listener server = must(co_await listen("rdma://0.0.0.0:0", first));
  const unsigned port = must(address::parse(server.local_address())).port();
  const std::string banned = fmt::format("rdma://10.77.0.2:{}", port);
  check_mentions(error_of(co_await connect(banned), errc::refused), "do not allow");
  const std::string allowed = fmt::format("rdma://10.77.0.1:{}", port);
  auto both = when_all(connect(allowed, first), server.accept());
  auto [client, accepted] = co_await both;
  connection link{must(std::move(client)), must(std::move(accepted)), 8};
  co_await check_alive(link);
}

CONFORMANCE_CASE("a server that requires RDMA serves that, and refuses TCP") {
  const front_end management;
  const scoped_variable required{"ADVERB_TRANSPORTS", "rdma"};
  channel_listener server = must(co_await channel::listen(front_end::address));
  channel_pair link = co_await channels_to(server, {});
  CHECK(link.server.transport() == transport::rdma);
  co_await check_alive(link);
  const channel_options tcp{.connection = {.transports = {transport::tcp}}};
  const std::string demand = "tcp://" + server.local_address();
  must_fail(co_await channel::connect(demand, tcp), errc::refused);
}

}  // namespace
}  // namespace adverb::test
