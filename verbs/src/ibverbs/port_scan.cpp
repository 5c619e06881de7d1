#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/port_scan.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>

#include <endian.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace adverb {
namespace detail {
namespace {

/// A port as its device describes it.
struct port_facts {
  [[nodiscard]] std::string name() const { return fmt::format("{}:{}", on.name(), number); }

  device on;
  std::uint8_t number;
  ibv_port_attr state;
  std::vector<ibv_gid_entry> gids;
  std::vector<std::uint16_t> pkeys;  ///< Read only if the settings name one.
};

/// A device that fails to answer has no ports.
void add_ports_of(const device& on, bool with_pkeys, std::vector<port_facts>& all) {
  const std::shared_ptr<void> open = driver::of(on).keep_open();
  ibv_context* const context = on.native_handle();
  if (!open || context == nullptr) return;
  const std::size_t first = all.size();
  std::size_t table_size = 0;
  for (std::uint8_t number = driver::of(on).port_count; number > 0; --number) {
    port_facts port{on, number, {}};
    if (ibv_query_port(context, number, &port.state) != 0) continue;
    table_size += static_cast<std::size_t>(port.state.gid_tbl_len);
    for (int index = 0; with_pkeys && index < port.state.pkey_tbl_len; ++index) {
      __be16 pkey = 0;
      ibv_query_pkey(context, number, index, &pkey);
      port.pkeys.push_back(be16toh(pkey));
    }
    all.insert(all.begin() + static_cast<std::ptrdiff_t>(first), std::move(port));
  }
  if (!on.capabilities().manual_connections) return;

  // This leaves out the table's gaps, and the GIDs of other network namespaces.
  std::vector<ibv_gid_entry> table(table_size);
  const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
  table.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  for (port_facts& port : std::span{all}.subspan(first)) {
    for (const ibv_gid_entry& entry : table) {
      // An address handle has 8 bits for the index.
      if (entry.port_num == port.number && entry.gid_index <= 255) port.gids.push_back(entry);
    }
  }
}

rdma_gid gid_in(const ibv_gid_entry& entry) noexcept { return std::bit_cast<rdma_gid>(entry.gid); }

std::vector<ibv_gid_entry> allowed_gids(const port_facts& port, const fabric_settings& settings) {
  std::vector<ibv_gid_entry> gids = port.gids;
  std::erase_if(gids, [&settings](const ibv_gid_entry& each) {
    return (settings.gid_index && each.gid_index != *settings.gid_index) ||
           (settings.gid_subnet && !settings.gid_subnet->contains(gid_in(each)));
  });
  if (std::ranges::count(gids, IBV_GID_TYPE_ROCE_V2, &ibv_gid_entry::gid_type) > 0) {
    std::erase_if(gids, [](const auto& each) { return each.gid_type == IBV_GID_TYPE_ROCE_V1; });
  }
  return gids;
}

std::optional<std::uint16_t> pkey_index_of(const port_facts& port,
                                           const fabric_settings& settings) {
  if (!settings.pkey) return 0;
  // The top bit says only whether the port is a full member. The higher value is that one.
  constexpr std::uint16_t full_member = 0x8000;
  for (const int pkey : {*settings.pkey | full_member, *settings.pkey & ~full_member}) {
    const auto found = std::ranges::find(port.pkeys, pkey);
    if (found != port.pkeys.end() && pkey != 0) return found - port.pkeys.begin();
  }
  return std::nullopt;
}

error mismatch_of(std::string_view origin, std::string_view kind,
                  const std::vector<std::string>& candidates) {
  return error{errc::invalid_argument}
      .with_cause("{}, which names a {} that is not there", origin, kind)
      .with_remedy(candidates.empty()
                       ? "unset it, as this host has none"
                       : fmt::format("choose among {}", fmt::join(candidates, ", ")));
}

std::optional<error> find_mismatch(const std::vector<port_facts>& all,
                                   const fabric_settings& settings) {
  std::vector<std::string> names;
  std::vector<std::string> gids;
  std::vector<std::string> pkeys;
  bool has_gid = !settings.gid_index && !settings.gid_subnet;
  bool has_pkey = !settings.pkey;
  for (const port_facts& port : all) {
    names.push_back(port.name());
    if (!settings.allows(port.on.name(), port.number)) continue;
    has_gid = has_gid || !allowed_gids(port, settings).empty();
    has_pkey = has_pkey || pkey_index_of(port, settings);
    for (const ibv_gid_entry& each : port.gids) {
      gids.push_back(fmt::format("{} ({}{} on {})", each.gid_index, gid_in(each),
                                 each.gid_type == IBV_GID_TYPE_ROCE_V1 ? ", RoCE v1," : "",
                                 port.name()));
    }
    for (const std::uint16_t pkey : port.pkeys) {
      if (pkey != 0) pkeys.push_back(fmt::format("{:#x} (on {})", pkey, port.name()));
    }
  }
  for (const fabric_settings::port_name& wanted : settings.ports) {
    const auto is_it = [&](const port_facts& port) {
      return wanted.matches(port.on.name(), port.number);
    };
    if (std::ranges::none_of(all, is_it)) return mismatch_of(settings.ports_origin, "port", names);
  }
  if (!has_gid) return mismatch_of(settings.gid_origin, "GID", gids);
  if (!has_pkey) return mismatch_of(settings.pkey_origin, "partition", pkeys);
  return std::nullopt;
}

void add_usable(const port_facts& port, const fabric_settings& settings,
                std::vector<rdma_port>& usable) {
  const std::optional<std::uint16_t> pkey_index = pkey_index_of(port, settings);
  if (port.state.state != IBV_PORT_ACTIVE || !pkey_index ||
      !settings.allows(port.on.name(), port.number))
    return;
  for (const ibv_gid_entry& entry : allowed_gids(port, settings)) {
    usable.push_back({.device = port.on,
                      .number = port.number,
                      .gid_index = static_cast<std::uint8_t>(entry.gid_index),
                      .gid = gid_in(entry),
                      .gid_type = static_cast<ibv_gid_type>(entry.gid_type),
                      .lid = port.state.lid,
                      .pkey_index = *pkey_index,
                      .mtu_bytes = static_cast<std::uint16_t>(128U << port.state.active_mtu),
                      .needs_grh = (port.state.flags & IBV_QPF_GRH_REQUIRED) != 0});
  }
}

}  // namespace

result<port_scan> port_scan::take(const fabric_settings& settings, unsigned near_node) try {
  result<std::vector<device>> devices = list_rdma_devices();
  if (!devices) return devices.error();
  port_scan found{std::move(*devices)};
  std::vector<port_facts> all;
  std::vector<device> far;
  for (const device& each : found.devices) {
    add_ports_of(each, settings.pkey.has_value(), all);
    if (each.numa_node().value_or(near_node) != near_node) far.push_back(each);
  }
  if (settings.names_hardware()) found.mismatch = find_mismatch(all, settings);
  for (const port_facts& port : all) add_usable(port, settings, found.ports);
  const auto rank = [&far](const rdma_port& port) {
    const bool is_roce = port.gid_type != IBV_GID_TYPE_IB;
    return std::tuple{is_roce && is_link_local(port.gid), std::ranges::count(far, port.device),
                      is_roce, is_roce && !is_ipv4(port.gid)};
  };
  // Equals keep the order of the devices and their GID tables.
  for (auto each = found.ports.begin(); each != found.ports.end(); ++each) {
    const auto place = std::ranges::upper_bound(found.ports.begin(), each, rank(*each), {}, rank);
    std::rotate(place, each, each + 1);
  }
  return found;
} catch (const std::bad_alloc&) {
  return out_of_memory("list the RDMA ports");
}

unsigned numa_node_of_this_thread() noexcept {
  unsigned node = 0;
  ::getcpu(nullptr, &node);
  return node;
}

bool host_may_have_rdma() noexcept { return ::access("/sys/class/infiniband", F_OK) == 0; }

}  // namespace detail

result<std::vector<rdma_port>> rdma_port::list(const queue_pair_options& options) {
  constexpr literal operation = "list the RDMA ports";
  return detail::or_out_of_memory(operation, [&]() -> result<std::vector<rdma_port>> {
    const auto settings = detail::fabric_settings::from(options);
    if (!settings) return settings.error().with_operation(operation);
    if (!settings->allows(transport::rdma)) return std::vector<rdma_port>{};
    auto found = detail::port_scan::take(*settings, detail::numa_node_of_this_thread());
    if (!found) return found.error();
    if (found->mismatch) return found->mismatch->with_operation(operation);
    return std::move(found->ports);
  });
}

}  // namespace adverb
