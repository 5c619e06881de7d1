#include "support/device_tap.hpp"

#include <span>
#include <utility>

namespace adverb::test {

device_tap::device_tap(const queue_pair& qp)
    : qp_(qp.native_handle()),
      queue_(qp_->send_cq),
      number_(qp_->qp_num),
      device_(qp.device()),
      real_(qp_->context->ops) {
  current_ = this;
  ibv_context_ops& table = qp_->context->ops;
  table.post_send = post_send;
  table.post_recv = post_recv;
  table.poll_cq = poll_cq;
  table.req_notify_cq = req_notify_cq;
}

device_tap::~device_tap() {
  device_.native_handle()->ops = real_;
  current_ = nullptr;
}

std::size_t device_tap::posted_count() const noexcept {
  std::size_t count = 0;
  for (const auto& chain : chains) count += chain.size();
  return count;
}

int device_tap::forward(ibv_send_wr* first, ibv_send_wr** bad) const {
  return real_.post_send(qp_, first, bad);
}

int device_tap::post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
  device_tap& tap = *current_;
  if (qp != tap.qp_) return tap.real_.post_send(qp, first, bad);
  tap.calls += 's';
  auto& chain = tap.chains.emplace_back();
  for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
    const auto flag = [each](unsigned bit) { return (each->send_flags & bit) != 0; };
    chain.push_back({each->opcode, flag(IBV_SEND_SIGNALED), flag(IBV_SEND_INLINE),
                     flag(IBV_SEND_FENCE), flag(IBV_SEND_SOLICITED)});
  }
  if (tap.next_post) return std::exchange(tap.next_post, {})(first, bad);
  const int status = tap.forward(first, bad);
  if (status != 0 || *bad != nullptr) ++tap.refused_posts;
  return status;
}

int device_tap::post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) {
  device_tap& tap = *current_;
  const int status = tap.real_.post_recv(qp, first, bad);
  if (qp != tap.qp_) return status;
  tap.calls += 'r';
  if (status != 0) ++tap.refused_posts;
  return status;
}

int device_tap::poll_cq(ibv_cq* queue, int room, ibv_wc* into) {
  device_tap& tap = *current_;
  if (queue != tap.queue_) return tap.real_.poll_cq(queue, room, into);
  if (!tap.held_.empty() && (!tap.holding_ || std::exchange(tap.released_, 0) > 0)) {
    *into = tap.held_.front();
    tap.held_.pop_front();
    return 1;
  }
  // Giving nothing must mean that the queue is empty, or the reactor would sleep on the rest.
  for (int kept = 0;;) {
    const int got = tap.real_.poll_cq(queue, room, into);
    if (got <= 0) return got;
    for (ibv_wc& each : std::span{into, static_cast<std::size_t>(got)}) {
      const bool ours = each.qp_num == tap.number_;
      const bool sent = each.status == IBV_WC_SUCCESS && (each.opcode & IBV_WC_RECV) == 0;
      if (ours && tap.on_completion) tap.on_completion(each);
      if (ours && sent && tap.holding_) {
        tap.held_.push_back(each);
      } else {
        into[kept++] = each;
      }
    }
    if (kept > 0) return kept;
  }
}

int device_tap::req_notify_cq(ibv_cq* queue, int solicited_only) {
  device_tap& tap = *current_;
  if (queue == tap.queue_) ++tap.armings;
  return tap.real_.req_notify_cq(queue, solicited_only);
}

}  // namespace adverb::test
