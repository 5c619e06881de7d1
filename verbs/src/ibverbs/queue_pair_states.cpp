#include <adverb/verbs/internal/queue_pair_states.hpp>

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>

namespace adverb::detail {

std::uint8_t ack_timeout_exponent(duration timeout) noexcept {
  constexpr std::chrono::nanoseconds unit{4096};
  constexpr std::uint8_t largest = 31;
  std::uint8_t exponent = 1;  // 0 would mean no timeout at all.
  while (exponent < largest && unit * (std::int64_t{1} << exponent) < timeout) ++exponent;
  return exponent;
}

manual_end::manual_end(rdma_port port, const fabric_settings& settings) noexcept
    : port_(std::move(port)),
      traffic_class_(settings.traffic_class.value_or(0)),
      service_level_(settings.service_level) {
  // So that a late packet for an earlier queue pair of this number is not taken for a new one.
  expects(::getentropy(&psn_, sizeof psn_) == 0, "the kernel must supply random numbers");
  psn_ &= 0xff'ffffU;
}

result<ibv_qp*> manual_end::create(const queue_pair_parents& parents,
                                   ibv_qp_init_attr& attributes) {
  auto made = driver::of(port_.device).create_queue_pair(parents, attributes);
  if (!made) return made.error();
  // Each region's own rights still decide.
  unsigned rights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  if (port_.device.capabilities().atomics) rights |= IBV_ACCESS_REMOTE_ATOMIC;
  ibv_qp_attr init{.qp_state = IBV_QPS_INIT,
                   .qp_access_flags = rights,
                   .pkey_index = port_.pkey_index,
                   .port_num = port_.number};
  const int status = ibv_modify_qp(
      made->get(), &init, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
  if (status != 0) {
    return error::from_errno(status, "")
        .with_cause("cannot put a queue pair on port {} of {}", port_.number, port_.device.name());
  }
  pair_ = std::move(*made);
  number_ = pair_->qp_num;
  return pair_.get();
}

queue_pair_address manual_end::address(const queue_pair_options& options) const noexcept {
  return {.gid = port_.gid,
          .lid = port_.lid,
          .number = number_,
          .psn = psn_,
          .mtu_bytes = port_.mtu_bytes,
          .incoming_reads = options.incoming_reads,
          .rnr_retry = options.rnr_retry,
          .needs_grh = port_.needs_grh};
}

ibv_ah_attr manual_end::path_to(const queue_pair_address& peer) const noexcept {
  constexpr unsigned subnet_prefix_bits = 64;
  ibv_ah_attr path{.dlid = peer.lid, .sl = service_level_, .port_num = port_.number};
  const bool is_routed =
      peer.gid != rdma_gid{} && !subnet{port_.gid, subnet_prefix_bits}.contains(peer.gid);
  if (port_.gid_type != IBV_GID_TYPE_IB || port_.needs_grh || peer.needs_grh || is_routed) {
    path.is_global = 1;
    path.grh = {.dgid = std::bit_cast<ibv_gid>(peer.gid),
                .sgid_index = port_.gid_index,
                .hop_limit = 64,
                .traffic_class = traffic_class_};
  }
  return path;
}

result<void> manual_end::connect(const queue_pair_options& options,
                                 const queue_pair_address& peer) const {
  const auto mtu = static_cast<ibv_mtu>(
      IBV_MTU_256 + std::countr_zero(std::min(port_.mtu_bytes, peer.mtu_bytes) / 256U));
  const bool waits_for_ever = options.rnr_retry == rnr_retry_forever;
  ibv_qp_attr next{.qp_state = IBV_QPS_RTR,
                   .path_mtu = mtu,
                   .rq_psn = peer.psn,
                   .sq_psn = psn_,
                   .dest_qp_num = peer.number,
                   .ah_attr = path_to(peer),
                   .max_rd_atomic = std::min(options.outgoing_reads, peer.incoming_reads),
                   .max_dest_rd_atomic = options.incoming_reads,
                   // 0 stands for 655 ms.
                   .min_rnr_timer = waits_for_ever ? rnr_timer_of_640_microseconds : std::uint8_t{},
                   .timeout = ack_timeout_exponent(options.ack_timeout),
                   .retry_cnt = options.retry,
                   .rnr_retry = peer.rnr_retry};
  // On RoCE the kernel looks the next hop up in this call, and waits up to a second for it.
  int status = ibv_modify_qp(pair_.get(), &next,
                             IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN |
                                 IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (status == 0) {
    next.qp_state = IBV_QPS_RTS;
    status = ibv_modify_qp(pair_.get(), &next,
                           IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
                               IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
  }
  if (status == 0) return {};
  return error::from_errno(status == ETIMEDOUT ? EHOSTUNREACH : status, "")
      .with_cause("{} on port {} of {} has no path to {}", port_.gid, port_.number,
                  port_.device.name(), peer.gid);
}

}  // namespace adverb::detail
