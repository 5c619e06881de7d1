#include "host_ports.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/port_scan.hpp>

#include <algorithm>

#include "cm_addresses.hpp"

namespace adverb::detail {
namespace {

/// That of the network interface on RoCE, and of the subnet prefix on InfiniBand.
std::uint8_t subnet_bits_of(const rdma_port& port, std::span<const interface_address> interfaces) {
  if (port.gid_type == IBV_GID_TYPE_IB) return 64;
  const auto own = std::ranges::find(interfaces, port.gid,
                                     [](const interface_address& each) { return gid_of(each.ip); });
  return own != interfaces.end() ? own->subnet_bits : 128;
}

}  // namespace

result<host_ports> host_ports::find(const fabric_settings& settings, const socket_address& ip,
                                    unsigned near_node) noexcept try {
  result<port_scan> scan = port_scan::take(settings, near_node);
  if (!scan) return scan.error();
  host_ports found{std::move(scan->devices), {}, std::move(scan->ports)};
  if (found.devices.empty()) return found;

  const auto with_ip = std::ranges::find(found.ports, gid_of(ip), &rdma_port::gid);
  const bool ip_is_a_gid = with_ip != found.ports.end();
  const std::optional<device_port> addressed =
      ip_is_a_gid ? device_port{with_ip->device, with_ip->number} : port_serving(ip);
  if (addressed && settings.allows(addressed->on.name(), addressed->number))
    found.at_address = addressed->on;

  const auto is_addressed = [&](const rdma_port& port) {
    if (ip_is_a_gid) return port.gid == gid_of(ip);
    return addressed == device_port{port.device, port.number};
  };
  // The addressed ones go first, and each kind keeps its order.
  for (auto front = found.ports.begin(), each = front; each != found.ports.end(); ++each) {
    if (is_addressed(*each)) std::rotate(front++, each, each + 1);
  }
  const std::vector<interface_address> interfaces = interface_addresses();
  std::vector<device_port> physical;
  for (const rdma_port& port : found.ports) {
    const device_port own{port.device, port.number};
    if (std::ranges::count(physical, own) == 0) physical.push_back(own);
    const auto ordinal = std::ranges::find(physical, own) - physical.begin();
    found.described.push_back({port.gid, port.gid_type, subnet_bits_of(port, interfaces),
                               static_cast<std::uint8_t>(ordinal), is_addressed(port)});
  }
  return found;
} catch (const std::bad_alloc&) {
  return out_of_memory("list the RDMA ports");
}

task<result<host_ports>> host_ports::find_off_reactor(const queue_pair_setup& setup,
                                                      socket_address ip) {
  if (!host_may_have_rdma()) co_return host_ports{};
  const auto look = [&, node = numa_node_of_this_thread()] {
    return find(*setup.fabric, ip, node);
  };
  result<host_ports> found = co_await off_reactor(look);
  if (found) found->narrow_to(setup);
  co_return found;
}

void host_ports::narrow_to(const queue_pair_setup& setup) noexcept {
  for (std::ptrdiff_t i = std::ssize(ports); i-- > 0;) {
    if (setup.can_use((ports.begin() + i)->device)) continue;
    ports.erase(ports.begin() + i);
    described.erase(described.begin() + i);
  }
  for (; ports.size() > most_listed_ports; ports.pop_back()) described.pop_back();
  if (at_address && !setup.can_use(*at_address)) at_address.reset();
}

task<result<void>> check_hardware_settings(const queue_pair_setup& setup) {
  if (!setup.fabric->names_hardware()) co_return {};
  const auto check = [&setup]() -> result<void> {
    const result<port_scan> scan = port_scan::take(*setup.fabric, 0);
    if (!scan) return scan.error();
    return scan->mismatch ? *scan->mismatch : result<void>{};
  };
  co_return co_await off_reactor(check);
}

}  // namespace adverb::detail
