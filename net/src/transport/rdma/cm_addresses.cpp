#include "cm_addresses.hpp"

#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/socket_errors.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>

#include <ifaddrs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <string>

namespace adverb::detail {
namespace {

std::uint8_t bits_in_mask(const sockaddr& mask) noexcept {
  const socket_address as_address{mask};
  int bits = as_address.is_ipv6() ? 0 : 80;  // A mapped address begins with so many zeros.
  for (const std::uint8_t each : gid_of(as_address).bytes) bits += std::popcount(each);
  return static_cast<std::uint8_t>(bits);
}

}  // namespace

std::vector<interface_address> interface_addresses() {
  std::vector<interface_address> found;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return found;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, ::freeifaddrs};
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const int family = next->ifa_addr != nullptr ? next->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    const socket_address ip{*next->ifa_addr};
    if (!ip.is_loopback()) found.push_back({ip, bits_in_mask(*next->ifa_netmask)});
  }
  return found;
}

std::optional<device_port> port_serving(const socket_address& local) {
  const auto probe = cm_id::create();
  if (!probe || local.is_loopback() || !(*probe)->bind(local.with_port(0))) return std::nullopt;
  const rdma_cm_id& bound = *(*probe)->native();
  if (bound.verbs == nullptr) return std::nullopt;
  const result<device> on = device_for(bound.verbs);
  if (!on) return std::nullopt;
  return device_port{*on, bound.port_num};
}

error no_device_because(errc code, std::string_view cause) {
  std::vector<std::string> usable;
  for (const interface_address& each : interface_addresses()) {
    if (port_serving(each.ip)) usable.push_back(each.ip.ip());
  }
  return error{code}.with_cause(cause).with_remedy(
      usable.empty() ? "no address of this host has an RDMA device, but tcp:// works without one"
                     : fmt::format("this host has RDMA devices at {}", fmt::join(usable, ", ")));
}

error explain_missing_device() {
  // librdmacm says the same if it has no descriptor to open the device with.
  if (const result<void> room = shortage::check_descriptors(); !room) return room.error();
  return no_device_because(errc::no_device, "none serves that address");
}

result<std::shared_ptr<cm_id>> create_id(const fabric_settings& settings) {
  result<std::shared_ptr<cm_id>> id = cm_id::create();
  if (!id || !settings.traffic_class) return id;
  // It has to be there before the route is, and accepted ids inherit it from their listener.
  const result<void> set = (*id)->set_option(RDMA_OPTION_ID_TOS, *settings.traffic_class);
  if (!set) return set.error();
  return id;
}

result<void> bind_id(cm_id& id, const socket_address& local, const fabric_settings& settings) {
  if (!id.bind(local)) {
    const int number = errno;
    return number == ENODEV ? explain_missing_device() : explain_bind_error(number, local);
  }
  if (is_wildcard(local)) return {};
  if (id.native()->verbs != nullptr) return check_port_is_allowed(*id.native(), settings);
  return error{errc::no_device}
      .with_cause("the device at {} has a node GUID of 0, and so rdma_cm can't use it", local.ip())
      .with_remedy("use an address without a scheme, or give the SR-IOV function a GUID");
}

result<void> check_port_is_allowed(const rdma_cm_id& id, const fabric_settings& settings) {
  const std::string_view name = id.verbs->device->name;
  if (!settings.allows(name, id.port_num)) {
    return error{errc::no_device}.with_cause("the address leads to {}:{}, but {}", name,
                                             id.port_num, settings.ports_origin);
  }
  if (!settings.gid_subnet || id.verbs->device->transport_type == IBV_TRANSPORT_IWARP) return {};
  const auto own = std::bit_cast<rdma_gid>(id.route.addr.addr.ibaddr.sgid);
  if (settings.gid_subnet->contains(own)) return {};
  return error{errc::no_device}.with_cause("the address leads to the GID {}, but {}", own,
                                           settings.gid_origin);
}

bool any_device_lacks_a_guid() noexcept {
  int count = 0;
  ibv_device** const devices = ibv_get_device_list(&count);
  if (devices == nullptr) return false;
  const bool lacks = std::any_of(devices, devices + count,
                                 [](ibv_device* each) { return ibv_get_device_guid(each) == 0; });
  ibv_free_device_list(devices);
  return lacks;
}

}  // namespace adverb::detail
