// Creating, changing and destroying queues.

#include <algorithm>
#include <bit>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

constexpr std::uint64_t block_bytes = 64;

/// As on mlx5, where each entry has room for the segments of the largest kind of request.
std::uint64_t send_entry_bytes(const ibv_qp_cap& capacities) {
  constexpr std::uint64_t segments = 192;
  const std::uint64_t data =
      std::max(std::uint64_t{capacities.max_send_sge} * 16, capacities.max_inline_data + 4UL);
  return (segments + data + block_bytes - 1) / block_bytes * block_bytes;
}

/// Returns an errno value.
int fit(const settings& device, ibv_qp_cap& capacities) {
  const std::uint64_t entry = send_entry_bytes(capacities);
  const std::uint64_t ring = std::bit_ceil(entry * capacities.max_send_wr);
  const auto limit = static_cast<std::uint64_t>(device.send_queue_blocks);
  if (limit != 0 && ring / block_bytes > limit) return ENOMEM;
  if (limit != 0 && capacities.max_recv_wr > limit) return EINVAL;
  if (!device.round_sizes) return 0;
  capacities.max_send_wr = static_cast<std::uint32_t>(ring / entry);
  if (capacities.max_recv_wr != 0) capacities.max_recv_wr = std::bit_ceil(capacities.max_recv_wr);
  return 0;
}

}  // namespace

extern "C" {

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  const auto asked = static_cast<std::size_t>(std::max(cqe, 0));
  const shared_settings device = begin(context, {.what = verb::create_cq, .size = asked});
  if (device->round_sizes && cqe > 0) cqe = static_cast<int>(std::bit_ceil(asked + 1) - 1);
  if (device->largest_cq != 0 && cqe > device->largest_cq) return refuse(ENOMEM);
  return REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}

int ibv_destroy_cq(ibv_cq* cq) {
  begin(cq->context, {verb::destroy_cq});
  return REAL(ibv_destroy_cq)(cq);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  begin(pd->context, {.what = verb::create_srq, .size = srq_init_attr->attr.max_wr});
  return REAL(ibv_create_srq)(pd, srq_init_attr);
}

int ibv_destroy_srq(ibv_srq* srq) {
  begin(srq->context, {verb::destroy_srq});
  forget_receives(srq);
  return REAL(ibv_destroy_srq)(srq);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp_init_attr asked = *qp_init_attr;
  const shared_settings device =
      begin(pd->context,
            {.what = verb::create_qp, .size = asked.cap.max_send_wr, .capacities = asked.cap});
  if (device->queue_pair_error != 0) return refuse(device->queue_pair_error);
  if (device->efa && asked.qp_type != IBV_QPT_UD) return refuse(EOPNOTSUPP);
  if (const int error = fit(*device, asked.cap)) return refuse(error);
  const ibv_qp_cap rounded = asked.cap;
  ibv_qp* const qp = REAL(ibv_create_qp)(pd, &asked);
  if (qp == nullptr) return nullptr;
  qp_init_attr->cap = asked.cap;
  if (device->round_sizes) {
    qp_init_attr->cap.max_send_wr = rounded.max_send_wr;
    if (asked.srq == nullptr) qp_init_attr->cap.max_recv_wr = rounded.max_recv_wr;
  }
  join_thread_domain(qp, pd);
  note_receiver(qp);
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const shared_settings device =
      begin(qp->context, {.what = verb::modify_qp, .attributes = *attr, .mask = attr_mask});
  ibv_qp_attr translated = *attr;
  if (const int error = translate_path(qp, *device, translated, attr_mask)) return errno = error;
  return REAL(ibv_modify_qp)(qp, &translated, attr_mask);
}

int ibv_destroy_qp(ibv_qp* qp) {
  begin(qp->context, {verb::destroy_qp});
  leave_thread_domain(qp);
  forget_receives(qp);
  return REAL(ibv_destroy_qp)(qp);
}

}  // extern "C"

}  // namespace adverb::test::shim
