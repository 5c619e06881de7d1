#include "loopback_device.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <span>

namespace bench {
namespace {

struct posted_receive {
  std::uint64_t id;
  ibv_sge into;
};

struct end {
  ibv_qp* qp = nullptr;
  std::deque<posted_receive> receives;
};

struct loopback {
  end& end_of(ibv_qp* qp) {
    for (end& each : ends) {
      if (each.qp == nullptr) each.qp = qp;
      if (each.qp == qp) return each;
    }
    std::abort();
  }

  void deliver(ibv_qp* from, const ibv_send_wr& request) {
    end& peer = &end_of(from) == ends.data() ? ends[1] : ends[0];
    if (request.opcode != IBV_WR_SEND || peer.receives.empty()) std::abort();
    const posted_receive receive = peer.receives.front();
    peer.receives.pop_front();
    std::uint32_t length = 0;
    for (const ibv_sge& part :
         std::span{request.sg_list, static_cast<std::size_t>(request.num_sge)}) {
      if (part.length > receive.into.length - length) std::abort();
      // NOLINTBEGIN(performance-no-int-to-ptr): verbs give addresses as numbers.
      std::memcpy(reinterpret_cast<void*>(receive.into.addr + length),
                  reinterpret_cast<const void*>(part.addr), part.length);
      // NOLINTEND(performance-no-int-to-ptr)
      length += part.length;
    }
    ++delivered;
    completions[peer.qp->recv_cq].push_back({.wr_id = receive.id,
                                             .opcode = IBV_WC_RECV,
                                             .byte_len = length,
                                             .qp_num = peer.qp->qp_num});
    if ((request.send_flags & IBV_SEND_SIGNALED) == 0) return;
    completions[from->send_cq].push_back(
        {.wr_id = request.wr_id, .opcode = IBV_WC_SEND, .qp_num = from->qp_num});
  }

  std::array<end, 2> ends;
  std::map<ibv_cq*, std::deque<ibv_wc>> completions;
  std::size_t delivered = 0;
};

loopback& the_loopback() {
  static loopback one;
  return one;
}

namespace uncounted {

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** /*refused*/) {
  for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
    the_loopback().deliver(qp, *each);
  }
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** /*refused*/) {
  for (const ibv_recv_wr* each = first; each != nullptr; each = each->next) {
    if (each->num_sge != 1) std::abort();
    the_loopback().end_of(qp).receives.push_back({each->wr_id, *each->sg_list});
  }
  return 0;
}

int poll_cq(ibv_cq* queue, int room, ibv_wc* into) {
  std::deque<ibv_wc>& ready = the_loopback().completions[queue];
  int count = 0;
  for (; count < room && !ready.empty(); ready.pop_front()) into[count++] = ready.front();
  return count;
}

}  // namespace uncounted
}  // namespace

void replace_data_path(ibv_context& device) noexcept {
  device.ops.post_send = uncounted::post_send;
  device.ops.post_recv = uncounted::post_recv;
  device.ops.poll_cq = uncounted::poll_cq;
}

std::size_t sends_delivered() noexcept { return the_loopback().delivered; }

}  // namespace bench
