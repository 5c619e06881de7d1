#include "responder.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/internal/byte_order.hpp>

#include <arpa/inet.h>

#include <atomic>
#include <bit>
#include <cerrno>

#include "builtin_driver.hpp"

namespace adverb::detail::builtin {
namespace {

bool is_message(frame_kind kind) noexcept {
  return kind == frame_kind::send || kind == frame_kind::send_with_immediate;
}

}  // namespace

responder::responder(connection_context& context, const ibv_qp_cap& capacity,
                     callback<> on_receive_posted)
    : context_(context),
      receives_(context.shared_receives != nullptr ? context.shared_receives->most_claims()
                                                   : capacity.max_recv_wr,
                capacity.max_recv_sge),
      claim_{.on_receive_posted = on_receive_posted} {}

responder::~responder() {
  if (context_.shared_receives != nullptr) {
    context_.receive_completions.publish();
    context_.receive_completions.forget(&receives_.freed);
  } else {
    context_.receive_completions.disown(&receives_.freed);
  }
}

void responder::on_receives_requested(std::uint32_t receives) noexcept {
  if (context_.shared_receives == nullptr || context_.own.rnr_retry == 0) return;
  receives_wished_ = receives;
  claim_wanted();
}

void responder::claim_wanted() noexcept {
  while (static_cast<std::int32_t>(receives_wished_ - receives_.posted) > 0 && claim_one()) {
  }
}

bool responder::claim_one() noexcept {
  // These slots are only the device's notes. The shared queue's own are what must not overflow.
  receives_.freed = receives_.completed;
  if (receives_.full()) return false;
  std::optional<soft_shared_queue::receive> taken = context_.shared_receives->take(claim_);
  return taken && post({.wr_id = taken->id, .sg_list = &taken->element, .num_sge = 1}) == 0;
}

int responder::post(const ibv_recv_wr& request) noexcept {
  if (receives_.full()) return ENOMEM;
  if (!receives_.takes(request.num_sge)) return EINVAL;
  receives_[receives_.posted] = {
      request.wr_id, receives_.keep({request.sg_list, static_cast<std::size_t>(request.num_sge)})};
  ++receives_.posted;
  return 0;
}

bool responder::on_request_header(const frame_header& header, memory_cursor& payload) noexcept {
  const bool atomic =
      header.kind == frame_kind::fetch_add || header.kind == frame_kind::compare_swap;
  if (header.length > max_message_bytes || (atomic && header.length != sizeof operands_)) {
    context_.violate("the peer sent a request of an impossible length");
    return false;
  }
  const bool needs_response = atomic || header.kind == frame_kind::read;
  if (needs_response && responses_.empty() && !make_room_for_responses()) return false;
  if (needs_response && responses_queued_ - responses_written_ == context_.own.incoming_reads) {
    context_.violate("the peer has more READs and atomics under way than was agreed");
    return false;
  }
  if (is_message(header.kind)) return place_message(header, payload);
  if (atomic) {
    payload = {{&operands_element_, 1}, header.length, memory_cursor::own_memory};
    return true;
  }
  if (memory_cursor source; header.kind == frame_kind::read)
    return open_target(header, source, IBV_ACCESS_REMOTE_READ);
  if (header.kind == frame_kind::write_with_immediate && !has_receive()) return false;
  return open_target(header, payload, IBV_ACCESS_REMOTE_WRITE);
}

bool responder::make_room_for_responses() noexcept try {
  response_mask_ = std::bit_ceil(context_.own.incoming_reads + 0U) - 1;
  responses_.resize(response_mask_ + 1);
  return true;
} catch (const std::bad_alloc&) {
  context_.fail(out_of_memory());
  return false;
}

bool responder::has_receive() noexcept {
  if (receives_.completed != receives_.posted) return true;
  if (context_.shared_receives != nullptr && claim_one()) return true;
  refuse(nak_reason::no_receive, errc::receiver_not_ready,
         "a message came while no receive was posted");
  return false;
}

bool responder::place_message(const frame_header& header, memory_cursor& payload) noexcept {
  if (!has_receive()) return false;
  receive& oldest = receives_[receives_.completed];
  if (header.length > length_of(oldest.list)) {
    oldest.failure = IBV_WC_LOC_LEN_ERR;
    refuse(nak_reason::invalid_request, errc::length_mismatch,
           "a message is longer than its receive buffer");
    return false;
  }
  payload = {oldest.list, header.length, IBV_ACCESS_LOCAL_WRITE};
  if (payload.accessible(context_.keys)) return true;
  refuse_access(header);
  return false;
}

bool responder::open_target(const frame_header& header, memory_cursor& payload,
                            unsigned rights) noexcept {
  target_ = {header.address, header.length, header.key};
  payload = {{&target_, 1}, header.length, rights};
  if (payload.accessible(context_.keys)) return true;
  refuse_access(header);
  return false;
}

void responder::refuse_access(const frame_header& header) noexcept {
  if (!is_message(header.kind)) {
    return refuse(nak_reason::access, errc::disconnected,
                  "the peer reached for memory that its key does not open");
  }
  receives_[receives_.completed].failure = IBV_WC_LOC_PROT_ERR;
  refuse(nak_reason::operation, errc::local_access,
         "a receive's key does not cover the memory that it names");
}

void responder::refuse(nak_reason reason, errc code, const char* cause) noexcept {
  nak_ = {.kind = frame_kind::nak, .reason = reason, .immediate = requests_done_};
  context_.fail(error{code}.with_cause(cause));
}

void responder::on_request(const frame_header& header) noexcept {
  switch (header.kind) {
    case frame_kind::write: break;
    case frame_kind::read:
      // The copy comes after the rest of the batch has been read, so the misses overlap.
      __builtin_prefetch(std::bit_cast<const void*>(header.address));
      __builtin_prefetch(
          std::bit_cast<const void*>(header.address + std::min(header.length, 128U) - 1));
      queue_response(frame_kind::read_response, header.length, 0);
      break;
    case frame_kind::fetch_add:
    case frame_kind::compare_swap: run_atomic(header); break;
    default: complete_receive(header);
  }
  if (!context_.fault) ++requests_done_;
}

void responder::complete_receive(const frame_header& header) noexcept {
  const bool has_immediate = header.kind != frame_kind::send;
  const std::uint64_t id = receives_[receives_.completed++].id;
  ibv_wc& completion = context_.receive_completions.push(
      id, IBV_WC_SUCCESS, context_.queue_pair_number, {&receives_.freed, receives_.completed});
  completion.opcode = is_message(header.kind) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
  completion.byte_len = header.length;
  completion.imm_data = htonl(header.immediate);
  completion.src_qp = context_.peer.queue_pair_number;
  completion.wc_flags = has_immediate ? unsigned{IBV_WC_WITH_IMM} : 0U;
  completion.pkey_index = 0;
  if (context_.shared_receives != nullptr && context_.own.rnr_retry > 0) claim_wanted();
}

void responder::run_atomic(const frame_header& header) noexcept {
  if (header.address % atomic_size != 0) {
    return refuse(nak_reason::invalid_request, errc::disconnected,
                  "the peer sent a misaligned atomic");
  }
  if (!context_.keys.allows({header.address, atomic_size, header.key}, IBV_ACCESS_REMOTE_ATOMIC)) {
    return refuse_access(header);
  }
  std::uint64_t operand = 0;
  std::uint64_t desired = 0;
  get<0>(std::span{std::as_const(operands_)}, operand);
  get<8>(std::span{std::as_const(operands_)}, desired);
  // Connections on other reactors may be at the same word.
  const std::atomic_ref word{*std::bit_cast<std::uint64_t*>(header.address)};
  std::uint64_t old = operand;
  if (header.kind == frame_kind::fetch_add) {
    old = word.fetch_add(operand);
  } else {
    word.compare_exchange_strong(old, desired);
  }
  queue_response(frame_kind::atomic_response, 0, old);
}

void responder::queue_response(frame_kind kind, std::uint32_t length,
                               std::uint64_t old_value) noexcept {
  response& added = response_at(responses_queued_++);
  added.header = {.kind = kind, .length = length, .address = old_value};
  added.source = {target_.addr, target_.length, target_.lkey};
  added.request_number = requests_done_;
  // The misses of a batch of small READs then overlap.
  __builtin_prefetch(std::bit_cast<const void*>(target_.addr));
  __builtin_prefetch(std::bit_cast<const void*>(target_.addr + 64));
}

void responder::fill(frame_writer& writer) {
  while (responses_added_ != responses_queued_ && writer.has_room()) {
    const response& next = response_at(responses_added_);
    const memory_cursor payload{{&next.source, 1}, next.header.length, IBV_ACCESS_REMOTE_READ};
    if (!payload.accessible(context_.keys)) {
      // The region went while the READ waited its turn.
      refuse_access({.kind = frame_kind::read});
      nak_->immediate = next.request_number;
      responses_queued_ = responses_added_;
      break;
    }
    writer.add(next.header, payload);
    if (responses_added_++ == responses_written_ && frame_writer::copies(next.header.length))
      ++responses_written_;
  }
  if (nak_ && writer.has_room()) writer.add(*std::exchange(nak_, std::nullopt));
}

void responder::on_payload_written() noexcept {
  ++responses_written_;
  while (responses_written_ != responses_added_ &&
         frame_writer::copies(response_at(responses_written_).header.length)) {
    ++responses_written_;
  }
}

bool responder::owes_counters() const noexcept {
  if (told_.requests_done != requests_done_) return true;
  // News of receives can wait for another frame until the peer knows of less than half of them.
  const std::uint32_t untold = receives_.posted - told_.receives_posted;
  return context_.own.rnr_retry > 0 && 2 * untold > receives_.posted - receives_.completed;
}

void responder::flush() noexcept {
  while (receives_.completed != receives_.posted) {
    const receive& lost = receives_[receives_.completed++];
    const completion_ring::slot_release release{&receives_.freed, receives_.completed};
    completion_ring& queue = context_.receive_completions;
    // Only its completion gives a shared receive back, so that is never optional.
    if (context_.shared_receives != nullptr) {
      queue.push(lost.id, lost.failure, context_.queue_pair_number, release);
    } else {
      queue.push_failed(lost.id, lost.failure, context_.queue_pair_number, release);
    }
  }
}

}  // namespace adverb::detail::builtin
