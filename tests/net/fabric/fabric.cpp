#include "fabric.hpp"

#include <algorithm>
#include <cstdlib>

namespace adverb::test {

front_end::front_end() {
  REQUIRE_MESSAGE(in_vm(), "only the VM's links may be changed");
  output_of("ip link add front0 type dummy");
  output_of("ip address add 10.78.2.1/24 dev front0");
  output_of("ip link set front0 up");
}

front_end::~front_end() { output_of("ip link delete front0"); }

cut_cable::cut_cable() {
  REQUIRE_MESSAGE(in_vm(), "only the VM's links may be changed");
  output_of("tc qdisc add dev roce0 root netem loss 100%");
  output_of("tc qdisc add dev roce1 root netem loss 100%");
}

cut_cable::~cut_cable() {
  output_of("tc qdisc del dev roce0 root");
  output_of("tc qdisc del dev roce1 root");
}

channel_options on_devices(std::string_view devices) {
  return {.connection = {.timeout = 30s, .devices = devices}};
}

device device_named(std::string_view name) {
  const std::vector<device> all = must(device::list());
  const auto found = std::ranges::find(all, name, &device::name);
  REQUIRE(found != all.end());
  return *found;
}

ibv_qp_attr attributes_of(const queue_pair& qp) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  REQUIRE(ibv_query_qp(qp.native_handle(), &attributes, IBV_QP_STATE | IBV_QP_AV, &unused) == 0);
  return attributes;
}

std::size_t count_logged(const log_capture& log, std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(log.entries, [text](const error& each) {
    return each.message().find(text) != std::string::npos;
  }));
}

task<channel_pair> channels_by(std::string to, channel_listener& server, channel_options options) {
  auto both = when_all(channel::connect(to, options), with_timeout(30s, server.accept()));
  auto [client, accepted] = co_await both;
  channel near = must(std::move(client));
  co_return channel_pair{std::move(near), must(std::move(accepted))};
}

}  // namespace adverb::test
