// A node GUID of 0. The kernel goes on reporting the real one to librdmacm, so the shim takes the
// device away from each id again.

#include <dlfcn.h>

#include <map>
#include <utility>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

struct hidden_devices {
  std::map<const rdma_cm_id*, ibv_context*> of;
};

bool has_zero_guid(const rdma_cm_id& id) {
  return id.verbs != nullptr && settings_of(id.verbs)->zero_guid;
}

void hide_device(rdma_cm_id& id) {
  if (has_zero_guid(id)) locked<hidden_devices> {
    } -> of[&id] = std::exchange(id.verbs, nullptr);
}

bool is_in_librdmacm(const void* code) {
  Dl_info place{};
  return ::dladdr(code, &place) != 0 &&
         std::string_view{place.dli_fname}.find("librdmacm") != std::string_view::npos;
}

}  // namespace

void apply_zero_guid(rdma_cm_event& event) {
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) hide_device(*event.id);
  if (event.event == RDMA_CM_EVENT_ADDR_RESOLVED && has_zero_guid(*event.id))
    die("librdmacm 44 crashes here: an address was resolved to a device whose node GUID is 0");
}

void forget_hidden_device(const rdma_cm_id* id) {
  locked<hidden_devices> { } -> of.erase(id); }

extern "C" {

__be64 ibv_get_device_guid(ibv_device* device) {
  // librdmacm must still find the device that the kernel names.
  if (settings_of(device->name)->zero_guid && !is_in_librdmacm(__builtin_return_address(0)))
    return 0;
  return REAL(ibv_get_device_guid)(device);
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const int status = REAL(rdma_bind_addr)(id, addr);
  if (status == 0) hide_device(*id);
  return status;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
  // With its device back, the id gets as far as the shim's message, and no segmentation fault.
  if (const auto hidden = locked<hidden_devices> {} -> of.extract(id)) id->verbs = hidden.mapped();
  return REAL(rdma_resolve_addr)(id, src_addr, dst_addr, timeout_ms);
}

}  // extern "C"

}  // namespace adverb::test::shim
