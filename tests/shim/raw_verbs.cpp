#include "shim/raw_verbs.hpp"

#include <thread>

namespace adverb::test {
namespace {

ibv_context* open_named(std::string_view name) {
  ibv_device** const devices = ibv_get_device_list(nullptr);
  REQUIRE(devices != nullptr);
  ibv_context* context = nullptr;
  for (ibv_device** each = devices; *each != nullptr; ++each) {
    if ((*each)->name == name) context = ibv_open_device(*each);
  }
  ibv_free_device_list(devices);
  return context;
}

}  // namespace

raw_device::raw_device(std::string_view name)
    : context(own(open_named(name), ibv_close_device)),
      domain(own(ibv_alloc_pd(context.get()), ibv_dealloc_pd)),
      queue(own(ibv_create_cq(context.get(), 255, nullptr, nullptr, 0), ibv_destroy_cq)) {}

raw<ibv_mr> raw_device::register_memory(std::span<char> memory, unsigned access) const {
  return own(ibv_reg_mr(domain.get(), memory.data(), memory.size(), access), ibv_dereg_mr);
}

ibv_qp* raw_device::create_qp(ibv_qp_cap& capacities, ibv_pd* in) const {
  ibv_qp_init_attr shape{
      .send_cq = queue.get(), .recv_cq = queue.get(), .cap = capacities, .qp_type = IBV_QPT_RC};
  ibv_qp* const qp = ibv_create_qp(in != nullptr ? in : domain.get(), &shape);
  capacities = shape.cap;
  return qp;
}

std::optional<ibv_wc> raw_device::next_completion(std::chrono::milliseconds limit) const {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (ibv_wc completion{};; std::this_thread::sleep_for(std::chrono::milliseconds{1})) {
    if (ibv_poll_cq(queue.get(), 1, &completion) == 1) return completion;
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
  }
}

raw_end::raw_end(std::string_view name)
    : raw_device(name), region(register_memory(buffer)), qp(nullptr, ibv_destroy_qp) {
  remake_qp(domain.get());
}

void raw_end::remake_qp(ibv_pd* in) {
  ibv_qp_cap capacities{63, 63, 1, 1, 0};
  qp = own(create_qp(capacities, in), ibv_destroy_qp);
}

int raw_end::connect(const raw_end& peer, int gid_index, int peer_gid_index, ibv_mtu mtu) const {
  ibv_qp_attr state{
      .qp_state = IBV_QPS_INIT,
      .path_mtu = mtu,
      .dest_qp_num = peer.qp->qp_num,
      .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
      .ah_attr = {.grh = {.sgid_index = static_cast<std::uint8_t>(gid_index), .hop_limit = 1},
                  .is_global = 1,
                  .port_num = 1},
      .max_rd_atomic = 1,
      .max_dest_rd_atomic = 1,
      .port_num = 1,
      .timeout = 15,
      .retry_cnt = 5,
      .rnr_retry = 7};
  REQUIRE(ibv_query_gid(peer.context.get(), 1, peer_gid_index, &state.ah_attr.grh.dgid) == 0);
  REQUIRE(ibv_modify_qp(qp.get(), &state,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
  state.qp_state = IBV_QPS_RTR;
  const int status =
      ibv_modify_qp(qp.get(), &state,
                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (status != 0) return status;
  state.qp_state = IBV_QPS_RTS;
  return ibv_modify_qp(qp.get(), &state,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

ibv_wc_status raw_end::perform(ibv_send_wr request) const {
  request.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* bad = nullptr;
  REQUIRE(ibv_post_send(qp.get(), &request, &bad) == 0);
  const std::optional<ibv_wc> completion = next_completion();
  REQUIRE(completion.has_value());
  return completion->status;
}

ibv_wc_status raw_end::transfer(ibv_wr_opcode opcode, std::uint32_t length, std::uint64_t address,
                                std::uint32_t key) {
  ibv_sge element{address_of(buffer.data()), length, region->lkey};
  return perform(
      {.sg_list = &element, .num_sge = 1, .opcode = opcode, .wr = {.rdma = {address, key}}});
}

ibv_wc_status raw_end::write(std::string_view text, const void* address, std::uint32_t key) {
  std::ranges::copy(text, buffer.begin());
  return transfer(IBV_WR_RDMA_WRITE, static_cast<std::uint32_t>(text.size()), address_of(address),
                  key);
}

void raw_end::post_receive(ibv_sge into) const {
  ibv_recv_wr request{.sg_list = &into, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  REQUIRE(ibv_post_recv(qp.get(), &request, &bad) == 0);
}

raw_pair::raw_pair(int gid_index) {
  REQUIRE(near.connect(far, gid_index, gid_index) == 0);
  REQUIRE(far.connect(near, gid_index, gid_index) == 0);
}

}  // namespace adverb::test
