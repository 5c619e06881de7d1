// Listing, opening and querying devices.

#include <algorithm>
#include <cstdio>
#include <map>

#include "shim/internals.hpp"

#undef ibv_query_port

namespace adverb::test::shim {
namespace {

struct identity {
  ibv_node_type node_type;
  ibv_transport_type transport_type;
  std::string path;
};

struct known_devices {
  std::map<ibv_context*, provider, std::less<>> contexts;
  /// What a device was, for as long as it is disguised.
  std::map<std::string, identity> originals;
};

void disguise(ibv_device& device) {
  const shared_settings wanted = settings_of(device.name);
  const bool plain = !wanted->efa && wanted->sysfs.empty();
  const locked<known_devices> known;
  if (plain && !known->originals.contains(device.name)) return;
  const identity now{device.node_type, device.transport_type, device.ibdev_path};
  const identity& original = known->originals.try_emplace(device.name, now).first->second;
  device.node_type = wanted->efa ? IBV_NODE_UNSPECIFIED : original.node_type;
  device.transport_type = wanted->efa ? IBV_TRANSPORT_UNSPECIFIED : original.transport_type;
  const std::string& path = wanted->sysfs.empty() ? original.path : wanted->sysfs;
  std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s", path.c_str());
  if (plain) known->originals.erase(device.name);
}

void adjust(const settings& device, ibv_device_attr& attributes) {
  if (device.zero_guid) attributes.node_guid = 0;
  if (device.max_mr_size != 0) attributes.max_mr_size = device.max_mr_size;
  if (device.send_queue_blocks != 0)
    attributes.max_qp_wr = std::min(attributes.max_qp_wr, device.send_queue_blocks);
  if (device.no_windows || device.efa) {
    constexpr unsigned windows =
        IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    attributes.device_cap_flags &= ~windows;
    attributes.max_mw = 0;
  }
  if (device.efa) {
    attributes.atomic_cap = IBV_ATOMIC_NONE;
    attributes.max_qp_rd_atom = attributes.max_qp_init_rd_atom = attributes.max_srq = 0;
  }
}

/// It keeps to the fields that the oldest form of the structure has.
void adjust(const settings& device, ibv_port_attr& port) {
  if (device.port_mtu) port.active_mtu = *device.port_mtu;
  if (device.port_state) port.state = *device.port_state;
  if (device.gid_gaps && port.gid_tbl_len > 1) port.gid_tbl_len = gid_table_length;
  if (device.efa) port.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
}

int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr* port, std::size_t size) {
  const shared_settings device = begin(context, {verb::query_port});
  const int status = provider_of(context).query_port(context, number, port, size);
  if (status == 0) adjust(*device, *port);
  return status;
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attributes, std::size_t size) {
  const shared_settings device = settings_of(context);
  if (device->query_error != 0) return errno = device->query_error;
  const int status = provider_of(context).query_device_ex(context, input, attributes, size);
  if (status == 0) adjust(*device, attributes->orig_attr);
  return status;
}

}  // namespace

provider provider_of(const ibv_context* context) {
  const locked<known_devices> known;
  const auto found = known->contexts.find(context);
  if (found == known->contexts.end()) die("a context was used after it was closed");
  return found->second;
}

std::vector<ibv_context*> contexts_of(std::string_view device) {
  std::vector<ibv_context*> found;
  const locked<known_devices> known;
  for (const auto& [context, functions] : known->contexts) {
    if (context->device->name == device) found.push_back(context);
  }
  return found;
}

void refresh_devices() {
  if (ibv_device** const devices = ibv_get_device_list(nullptr)) ibv_free_device_list(devices);
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  ibv_device** const devices = REAL(ibv_get_device_list)(num_devices);
  for (ibv_device** each = devices; each != nullptr && *each != nullptr; ++each) disguise(**each);
  return devices;
}

ibv_context* ibv_open_device(ibv_device* device) {
  open_key_table();
  ibv_context* const context = REAL(ibv_open_device)(device);
  if (context == nullptr) return nullptr;
  // The inline functions of verbs.h call through these two tables.
  verbs_context& extended = *verbs_get_ctx(context);
  locked<known_devices> {
  } -> contexts[context] = {context->ops, extended.query_port, extended.query_device_ex};
  extended.query_port = query_port;
  extended.query_device_ex = query_device_ex;
  replace_thread_domain_operations(extended);
  replace_window_operations(context->ops);
  replace_posting_operations(context->ops);
  return context;
}

int ibv_close_device(ibv_context* context) {
  forget_async_events(context);
  locked<known_devices> {
  } -> contexts.erase(context);
  return REAL(ibv_close_device)(context);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const shared_settings device = settings_of(context);
  if (device->query_error != 0) return errno = device->query_error;
  const int status = REAL(ibv_query_device)(context, device_attr);
  if (status == 0) adjust(*device, *device_attr);
  return status;
}

int ibv_query_port(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const shared_settings device = begin(context, {verb::query_port});
  const int status = REAL(ibv_query_port)(context, port_num, port_attr);
  if (status == 0) adjust(*device, *reinterpret_cast<ibv_port_attr*>(port_attr));
  return status;
}

}  // extern "C"

}  // namespace adverb::test::shim
