#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <utility>

#include "info/host.hpp"

namespace info {
namespace {

/// The bytes that a channel registers until load makes it grow; see
/// `channel_options::buffer_bytes`.
constexpr rlim_t quiet_channel_bytes = 28U << 10U;

struct interface_address {
  std::string interface;
  adverb::socket_address address;
};

/// Returns the host's IP addresses that RDMA could use, which excludes loopback.
std::vector<interface_address> network_addresses() {
  std::vector<interface_address> found;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return found;
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const int family = next->ifa_addr != nullptr ? next->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) && (next->ifa_flags & IFF_LOOPBACK) == 0) {
      found.push_back({next->ifa_name, adverb::socket_address{*next->ifa_addr}});
    }
  }
  ::freeifaddrs(first);
  return found;
}

bool leads_to(const adverb::socket_address& address, const adverb::device& device,
              std::uint8_t port_number) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) != 0) return false;
  const bool leads = rdma_bind_addr(id, const_cast<sockaddr*>(address.native_handle())) == 0 &&
                     id->verbs == device.native_handle() && id->port_num == port_number;
  rdma_destroy_id(id);
  return leads;
}

std::vector<gid> gids_of(const adverb::device& device, std::uint8_t port_number, int table_size) {
  static constexpr std::array types{"InfiniBand", "RoCE v1", "RoCE v2"};
  std::vector<gid> gids;
  // An iWARP device has a GID table too, but it holds only a MAC address.
  if (!device.capabilities().manual_connections) return gids;
  for (std::uint32_t index = 0; std::cmp_less(index, table_size); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device.native_handle(), port_number, index, &entry, 0) != 0) continue;
    std::array<char, IF_NAMESIZE> interface{};
    ::if_indextoname(entry.ndev_ifindex, interface.data());
    gids.push_back({index, std::bit_cast<adverb::rdma_gid>(entry.gid),
                    entry.gid_type < types.size() ? types[entry.gid_type] : "unknown",
                    interface.data()});
  }
  return gids;
}

std::vector<port> ports_of(const adverb::device& device,
                           const std::vector<interface_address>& candidates) {
  std::vector<port> ports;
  ibv_device_attr attributes{};
  if (device.kind() == adverb::device_kind::builtin ||
      ibv_query_device(device.native_handle(), &attributes) != 0)
    return ports;
  while (ports.size() < attributes.phys_port_cnt) {
    const auto number = static_cast<std::uint8_t>(ports.size() + 1);
    ibv_port_attr state{};
    ibv_query_port(device.native_handle(), number, &state);
    ports.push_back({number,
                     ibv_port_state_str(state.state),
                     state.state == IBV_PORT_ACTIVE,
                     128U << state.active_mtu,
                     {},
                     state.lid,
                     gids_of(device, number, state.gid_tbl_len)});
    for (const interface_address& each : candidates) {
      if (leads_to(each.address, device, number))
        ports.back().addresses.push_back(each.address.ip());
    }
  }
  return ports;
}

problem explain_no_device(const std::vector<interface_address>& candidates) {
  return {"this host has no RDMA device, so only tcp:// and shm:// work",
          fmt::format("for a Soft-RoCE device, as root: modprobe rdma_rxe; modprobe rdma_ucm; "
                      "rdma link add rxe0 type rxe netdev {}",
                      candidates.empty() ? "INTERFACE" : candidates.front().interface)};
}

std::optional<problem> check_rdma_cm() {
  if (::access("/dev/infiniband/rdma_cm", R_OK | W_OK) == 0) return std::nullopt;
  const std::string effect = ", so rdma:// and iWARP don't work";
  if (errno == ENOENT) {
    return problem{"/dev/infiniband/rdma_cm is missing" + effect,
                   "as root: modprobe rdma_ucm; give a container --device /dev/infiniband"};
  }
  return problem{"this user may not open /dev/infiniband/rdma_cm" + effect,
                 "as root: chmod a+rw /dev/infiniband/rdma_cm /dev/infiniband/uverbs*"};
}

void check_ports(const device_report& each, bool has_rdma_cm, std::vector<problem>& problems) {
  const bool lacks_guid =
      !each.ports.empty() && ibv_get_device_guid(each.device.native_handle()->device) == 0;
  if (lacks_guid) {
    problems.push_back(
        {fmt::format("{} has a node GUID of 0, so rdma:// can't use it", each.device.name()),
         "give the SR-IOV function one: ip link set INTERFACE vf NUMBER node_guid GUID, "
         "or on RoCE a MAC address"});
  }
  for (const port& one : each.ports) {
    const std::string name = fmt::format("port {} of {}", one.number, each.device.name());
    if (!one.active) {
      problems.push_back({fmt::format("{} is {}", name, one.state),
                          "check its cable, and: ip link set INTERFACE up; InfiniBand also needs a "
                          "subnet manager, such as opensm"});
    } else if (one.addresses.empty() && has_rdma_cm && !lacks_guid) {
      problems.push_back(
          {name + " has no IP address in this network namespace, so rdma:// can't use it",
           "find its interface with: rdma link; then: ip address add ADDRESS/PREFIX dev "
           "INTERFACE"});
    }
  }
}

/// Returns adverb's devices, and adds a problem for each kernel device that is not among them.
adverb::result<std::vector<adverb::device>> list_devices(std::vector<problem>& problems) {
  std::vector<std::string> reasons;
  adverb::set_log_hook([&reasons](const adverb::error& reason) {
    reasons.push_back(reason.with_remedy("").message());
  });
  adverb::result<std::vector<adverb::device>> devices = adverb::device::list();
  adverb::set_log_hook({});
  ADVERB_TRY(devices);

  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator{"/sys/class/infiniband", absent}) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(*devices, name, &adverb::device::name) > 0) continue;
    const auto told = std::ranges::find_if(reasons, [&name](const std::string& reason) {
      return reason.find(fmt::format(" {}:", name)) != std::string::npos;
    });
    if (told != reasons.end()) {
      problems.push_back({*told, "none: adverb passes this device over"});
      continue;
    }
    problems.push_back(
        {fmt::format("the kernel has {}, but libibverbs can't open or query it", name),
         "install its provider, on Debian with: apt-get install ibverbs-providers; and check the "
         "permissions of /dev/infiniband/uverbs*"});
  }
  return devices;
}

}  // namespace

adverb::result<host_report> inspect_host() {
  host_report host{.backend = adverb::reactor::current().backend()};
  const std::vector<interface_address> candidates = network_addresses();
  ADVERB_TRY(const std::vector<adverb::device> devices, list_devices(host.problems));
  const std::optional<problem> without_cm = check_rdma_cm();
  if (devices.size() > 1 && without_cm) host.problems.push_back(*without_cm);
  if (devices.size() == 1 && host.problems.empty())
    host.problems.push_back(explain_no_device(candidates));
  for (const adverb::device& each : devices) {
    host.devices.push_back({each, ports_of(each, candidates)});
    check_ports(host.devices.back(), !without_cm, host.problems);
  }
  if (const auto choices = adverb::rdma_port::list()) {
    host.choices = *choices;
  } else {
    host.problems.push_back({choices.error().message(), "correct the environment variable"});
  }

  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) host.lockable_bytes = limit.rlim_cur;
  if (host.lockable_bytes && host.devices.size() > 1) {
    host.problems.push_back(
        {fmt::format("without CAP_IPC_LOCK a process can register only {} bytes, which is about {} "
                     "quiet channels",
                     limit.rlim_cur, limit.rlim_cur / quiet_channel_bytes),
         "ulimit -l unlimited; under systemd, LimitMEMLOCK=infinity; for a container, --ulimit "
         "memlock=-1"});
  }
  if (host.backend.passed_over) {
    host.problems.push_back({fmt::format("reactors use epoll, which is slower, because of this: {}",
                                         host.backend.passed_over->with_remedy("")),
                             "as root: sysctl kernel.io_uring_disabled=0; give a container a "
                             "seccomp profile that allows io_uring"});
  }
  return host;
}

}  // namespace info
