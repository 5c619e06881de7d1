// The GID table with gaps, and the paths that queue pairs take from it.

#include <algorithm>
#include <span>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

/// Each real entry becomes three: a RoCE v1 twin, the entry itself, and a hole.
constexpr std::uint32_t stride = 3;
constexpr std::uint32_t twin_place = 0;
constexpr std::uint32_t own_place = 1;
constexpr std::uint32_t hole_place = 2;

bool has_gaps(const ibv_context* context) {
  return context->device->transport_type != IBV_TRANSPORT_IWARP && settings_of(context)->gid_gaps;
}

ibv_gid_entry moved(ibv_gid_entry entry, std::uint32_t place) {
  entry.gid_index = entry.gid_index * stride + place;
  if (place == twin_place) entry.gid_type = IBV_GID_TYPE_ROCE_V1;
  return entry;
}

int entry_at(ibv_context* context, std::uint32_t port, std::uint32_t index, ibv_gid_entry& entry) {
  if (index >= gid_table_length) return EINVAL;
  if (index % stride == hole_place) return ENODATA;
  const int status =
      REAL(_ibv_query_gid_ex)(context, port, index / stride, &entry, 0, sizeof entry);
  if (status == 0) entry = moved(entry, index % stride);
  return status;
}

bool is_decoy(const ibv_gid_entry& entry) {
  const bool link_local = entry.gid.raw[0] == 0xfe && (entry.gid.raw[1] & 0xc0) == 0x80;
  return link_local || entry.gid_type == IBV_GID_TYPE_ROCE_V1;
}

/// Its packets go to no queue pair, and those that it gets look like old duplicates.
void lead_nowhere(ibv_qp_attr& attributes) {
  attributes.dest_qp_num = 0xfffffe;
  attributes.rq_psn = (attributes.rq_psn + 0x400000) & 0xffffff;
}

/// rdma_cm agrees on an MTU in the kernel, which knows nothing of the settings. Both ends must
/// come to the same one.
ibv_mtu smallest_mtu(ibv_mtu agreed) {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  if (devices == nullptr) return agreed;
  for (ibv_device** each = devices; *each != nullptr; ++each)
    agreed = std::min(agreed, settings_of((*each)->name)->port_mtu.value_or(agreed));
  ibv_free_device_list(devices);
  return agreed;
}

void show_source(ibv_ah_attr& path) {
  if (path.is_global != 0)
    path.grh.sgid_index = static_cast<std::uint8_t>((path.grh.sgid_index * stride) + own_place);
}

}  // namespace

int translate_path(ibv_qp* qp, const settings& device, ibv_qp_attr& attributes, int mask) {
  if ((mask & IBV_QP_PATH_MTU) != 0 && device.port_mtu && attributes.path_mtu > *device.port_mtu)
    return EINVAL;
  if ((mask & IBV_QP_AV) == 0) return 0;
  bool works = device.port_state.value_or(IBV_PORT_ACTIVE) == IBV_PORT_ACTIVE;
  if (ibv_ah_attr& path = attributes.ah_attr; path.is_global != 0 && has_gaps(qp->context)) {
    ibv_gid_entry source{};
    if (const int status = entry_at(qp->context, path.port_num, path.grh.sgid_index, source))
      return status;
    path.grh.sgid_index = static_cast<std::uint8_t>(source.gid_index / stride);
    works = works && !is_decoy(source);
  }
  if (!works) lead_nowhere(attributes);
  return 0;
}

extern "C" {

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port_num, std::uint32_t gid_index,
                      ibv_gid_entry* entry, std::uint32_t flags, std::size_t entry_size) {
  if (has_gaps(context)) return entry_at(context, port_num, gid_index, *entry);
  return REAL(_ibv_query_gid_ex)(context, port_num, gid_index, entry, flags, entry_size);
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index, ibv_gid* gid) {
  if (!has_gaps(context)) return REAL(ibv_query_gid)(context, port_num, index, gid);
  ibv_gid_entry entry{};
  const int status = entry_at(context, port_num, static_cast<std::uint32_t>(index), entry);
  // This older call shows a hole as a GID of zeros.
  *gid = status == 0 ? entry.gid : ibv_gid{};
  return status == 0 || status == ENODATA ? 0 : -1;
}

// Private to rdma-core, whose `ibv_devinfo` asks it. The type is 1 for RoCE v2, and otherwise 0.
int ibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index, int* type) {
  if (!has_gaps(context)) return REAL(ibv_query_gid_type)(context, port, index, type);
  ibv_gid_entry entry{};
  const int status = entry_at(context, port, index, entry);
  *type = status == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return status == 0 || status == ENODATA ? 0 : -1;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t max_entries,
                             std::uint32_t flags, std::size_t entry_size) {
  const ssize_t count =
      REAL(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);
  if (count <= 0 || !has_gaps(context)) return count;
  std::vector<ibv_gid_entry> shown;
  for (const ibv_gid_entry& each : std::span{entries, static_cast<std::size_t>(count)}) {
    shown.push_back(moved(each, twin_place));
    shown.push_back(moved(each, own_place));
  }
  if (shown.size() > max_entries) return -EINVAL;
  std::ranges::copy(shown, entries);
  return std::ssize(shown);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
  const int status = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);
  if (status == 0 && has_gaps(qp->context)) show_source(attr->ah_attr);
  return status;
}

// librdmacm calls this too, and passes the result to `ibv_modify_qp`.
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  const int status = REAL(rdma_init_qp_attr)(id, qp_attr, qp_attr_mask);
  if (status != 0 || id->verbs == nullptr) return status;
  if ((*qp_attr_mask & IBV_QP_AV) != 0 && has_gaps(id->verbs)) show_source(qp_attr->ah_attr);
  if ((*qp_attr_mask & IBV_QP_PATH_MTU) != 0) qp_attr->path_mtu = smallest_mtu(qp_attr->path_mtu);
  return 0;
}

}  // extern "C"

}  // namespace adverb::test::shim
