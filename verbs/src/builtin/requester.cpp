#include "requester.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/internal/byte_order.hpp>

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "builtin_driver.hpp"
#include "core/status_errors.hpp"

namespace adverb::detail::builtin {
namespace {

struct opcode_traits {
  frame_kind frame;
  ibv_wc_opcode completion;
};

/// Indexed by `ibv_wr_opcode`.
constexpr std::array traits_by_opcode{
    opcode_traits{frame_kind::write, IBV_WC_RDMA_WRITE},
    opcode_traits{frame_kind::write_with_immediate, IBV_WC_RDMA_WRITE},
    opcode_traits{frame_kind::send, IBV_WC_SEND},
    opcode_traits{frame_kind::send_with_immediate, IBV_WC_SEND},
    opcode_traits{frame_kind::read, IBV_WC_RDMA_READ},
    opcode_traits{frame_kind::compare_swap, IBV_WC_COMP_SWAP},
    opcode_traits{frame_kind::fetch_add, IBV_WC_FETCH_ADD},
};

ibv_wc_status status_for(nak_reason reason) noexcept {
  switch (reason) {
    case nak_reason::invalid_request: return IBV_WC_REM_INV_REQ_ERR;
    case nak_reason::access: return IBV_WC_REM_ACCESS_ERR;
    case nak_reason::no_receive: return IBV_WC_RNR_RETRY_EXC_ERR;
    default: return IBV_WC_REM_OP_ERR;
  }
}

}  // namespace

requester::requester(connection_context& context, const ibv_qp_cap& capacity,
                     unsigned response_rights)
    : context_(context),
      queue_(capacity),
      response_rights_(response_rights),
      inline_limit_(capacity.max_inline_data),
      element_limit_(capacity.max_send_sge) {}

int requester::post(const ibv_send_wr& request) {
  if (queue_.full()) return ENOMEM;
  if (request.opcode >= traits_by_opcode.size() ||
      static_cast<std::uint32_t>(request.num_sge) > element_limit_)
    return EINVAL;
  const auto kind = static_cast<opcode>(request.opcode);
  const std::span list{request.sg_list, static_cast<std::size_t>(request.num_sge)};
  const std::uint64_t length = length_of(list);
  if (length > max_message_bytes || (is_atomic(kind) && length != atomic_size)) return EINVAL;

  work& slot = queue_.next();
  slot.id = request.wr_id;
  slot.header = {.kind = traits_by_opcode[request.opcode].frame,
                 .length = static_cast<std::uint32_t>(length),
                 .immediate = has_immediate(kind) ? ntohl(request.imm_data) : 0};
  slot.own_payload.length = 0;
  slot.kind = kind;
  slot.failure = IBV_WC_WR_FLUSH_ERR;
  slot.signalled = (request.send_flags & IBV_SEND_SIGNALED) != 0;
  slot.fenced = (request.send_flags & IBV_SEND_FENCE) != 0;
  slot.unanswered = is_fetch(kind);
  if (is_atomic(kind)) {
    slot.header.address = request.wr.atomic.remote_addr;
    slot.header.key = request.wr.atomic.rkey;
    slot.header.length = sizeof slot.operands;
    put<0>(slot.operands, request.wr.atomic.compare_add);
    put<8>(slot.operands, request.wr.atomic.swap);
    slot.own_payload = element_for(slot.operands);
  } else if (is_one_sided(kind)) {
    slot.header.address = request.wr.rdma.remote_addr;
    slot.header.key = request.wr.rdma.rkey;
  }

  if ((request.send_flags & IBV_SEND_INLINE) == 0) {
    auto* const kept = reinterpret_cast<ibv_sge*>(send_slots<work>::tail_of(slot));
    for (std::size_t i = 0; i < list.size(); ++i)
      kept[i] = {list[i].addr, list[i].length, list[i].lkey};
    slot.list = {kept, list.size()};
  } else if (is_fetch(kind) || length > inline_limit_) {
    return EINVAL;
  } else {
    std::byte* const copy = send_slots<work>::tail_of(slot);
    memory_cursor{list, slot.header.length, memory_cursor::own_memory}.copy_rest_to(copy);
    slot.list = {};
    slot.own_payload = element_for({copy, length});
  }
  ++queue_.posted;
  if (needs_receive(kind)) ++peer_receives_wanted_;
  return 0;
}

void requester::fill(frame_writer& writer) {
  starved_.reset();
  while (added_ != queue_.posted && writer.has_room()) {
    work& next = queue_[added_];
    if (!may_send(next, writer)) return;
    const memory_cursor payload =
        next.own_payload.length > 0
            ? memory_cursor{{&next.own_payload, 1},
                            next.own_payload.length,
                            memory_cursor::own_memory}
            : memory_cursor{next.list, next.kind == opcode::read ? 0 : next.header.length, 0U};
    if (!payload.accessible(context_.keys)) {
      // The requests before it finish first.
      if (queue_.completed == added_) fail_next(IBV_WC_LOC_PROT_ERR);
      return;
    }
    writer.add(next.header, payload);
    if (is_fetch(next.kind)) ++fetches_under_way_;
    if (needs_receive(next.kind)) ++peer_receives_used_;
    next.gathered = !frame_writer::copies(payload.remaining());
    if (added_++ == sent_ && !next.gathered) on_frame_taken();
  }
}

void requester::on_payload_written() noexcept {
  on_frame_taken();
  while (sent_ != added_ && !queue_[sent_].gathered) on_frame_taken();
}

bool requester::awaits_peer() noexcept {
  return queue_.completed != added_ || (added_ != queue_.posted && !lacks_receive(queue_[added_]));
}

inline bool requester::lacks_receive(const work& next) const noexcept {
  return context_.peer.rnr_retry > 0 && needs_receive(next.kind) &&
         peer_receives_used_ == peer_receives_posted_;
}

inline bool requester::may_send(const work& next, frame_writer& writer) {
  if (next.fenced && fetches_under_way_ > 0) return false;
  if (is_fetch(next.kind))
    return fetches_under_way_ < std::min(context_.own.outgoing_reads, context_.peer.incoming_reads);
  if (!lacks_receive(next)) return true;
  // The peer may be waiting for the requests before it, so its retries must not count yet.
  if (sent_ != added_) return false;

  // Holding a message back until the peer has a receive keeps the link free for responses. A peer
  // whose receives are shared has to be told how many are wanted.
  starved_ = sent_;
  if (std::exchange(peer_receives_requested_, peer_receives_wanted_) != peer_receives_wanted_) {
    note_rare_state("SEND waits on RNR");
    writer.add({.reason = nak_reason::no_receive, .immediate = peer_receives_wanted_});
  }
  return false;
}

void requester::on_counters(link_counters counters) noexcept {
  // Believing this would give a buffer back that is still being sent.
  if (counters.requests_done - acknowledged_ > sent_ - acknowledged_) {
    return context_.violate("the peer acknowledged a request that was not sent");
  }
  peer_receives_posted_ = counters.receives_posted;
  if (std::exchange(acknowledged_, counters.requests_done) != counters.requests_done)
    complete_in_order();
}

bool requester::on_response_header(const frame_header& header, memory_cursor& target) noexcept {
  const bool atomic = header.kind == frame_kind::atomic_response;
  const std::uint32_t serial = next_unanswered();
  work* const asked = serial != sent_ ? &queue_[serial] : nullptr;
  if (asked == nullptr || atomic != is_atomic(asked->kind) ||
      header.length != (atomic ? 0 : asked->header.length)) {
    context_.violate("the peer sent a response that matches no request");
    return false;
  }
  answering_ = asked;
  target = {asked->list, atomic ? atomic_size : header.length, response_rights_};
  if (!target.accessible(context_.keys)) {
    fail_receiving(IBV_WC_LOC_PROT_ERR);
    return false;
  }
  if (atomic) target.fill_from(std::as_bytes(std::span{&header.address, 1}));
  return true;
}

void requester::on_response() noexcept {
  answering_->unanswered = false;
  --fetches_under_way_;
  complete_in_order();
}

void requester::on_nak(const frame_header& header) noexcept {
  if (!is_outstanding(header.immediate)) {
    return context_.violate("the peer refused a request that was not made");
  }
  blame(header.immediate, status_for(header.reason));
}

std::uint32_t requester::next_unanswered() noexcept {
  std::uint32_t serial = queue_.completed;
  while (serial != sent_ && !queue_[serial].unanswered) ++serial;
  return serial;
}

void requester::complete_in_order() noexcept {
  while (queue_.completed != acknowledged_ && !queue_[queue_.completed].unanswered) {
    const work& done = queue_[queue_.completed++];
    if (done.signalled) report(done);
  }
  queue_.restart_if_empty();
}

void requester::report(const work& done) noexcept {
  // The length stays junk, as some hardware leaves it.
  ibv_wc& completion = context_.send_completions.push(
      done.id, IBV_WC_SUCCESS, context_.queue_pair_number, {&queue_.freed, queue_.completed});
  completion.opcode = traits_by_opcode[static_cast<std::size_t>(done.kind)].completion;
  completion.wc_flags = 0;
}

void requester::blame(std::uint32_t serial, ibv_wc_status status) noexcept {
  queue_[serial].failure = status;
  context_.fail(explain(static_cast<completion_status>(status), queue_[serial].kind));
}

void requester::flush() noexcept {
  while (queue_.completed != queue_.posted) {
    const work& lost = queue_[queue_.completed++];
    context_.send_completions.push_failed(lost.id, lost.failure, context_.queue_pair_number,
                                          {&queue_.freed, queue_.completed});
  }
}

}  // namespace adverb::detail::builtin
