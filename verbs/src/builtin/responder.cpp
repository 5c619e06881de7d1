#include "responder.hpp"

#include <adverb/verbs/detail/byte_order.hpp>
#include <adverb/verbs/detail/layout.hpp>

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

responder::responder(connection_context& context, const ibv_qp_cap& capacity, callback<> on_restock)
    : context_(context),
      receives_(context.shared_receives != nullptr ? context.shared_receives->most_claims()
                                                   : capacity.max_recv_wr,
                capacity.max_recv_sge),
      claim_{.on_restock = on_restock} {}

void responder::on_wish(std::uint32_t receives) noexcept {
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
  std::optional<receive_stock::receive> taken = context_.shared_receives->take(claim_);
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

std::optional<memory_cursor> responder::on_request_header(const frame_header& header) noexcept {
  const bool atomic =
      header.kind == frame_kind::fetch_add || header.kind == frame_kind::compare_swap;
  if (header.length > max_message_bytes || (atomic && header.length != sizeof operands_)) {
    context_.violate("the peer sent a request of an impossible length");
    return std::nullopt;
  }
  if ((atomic || header.kind == frame_kind::read) &&
      response_count_ == context_.own.incoming_reads) {
    context_.violate("the peer has more READs and atomics under way than was agreed");
    return std::nullopt;
  }
  if (is_message(header.kind)) return place_message(header);
  if (atomic) return memory_cursor{{&operands_element_, 1}, header.length, std::nullopt};
  if (header.kind == frame_kind::read) {
    if (!open_target(header, IBV_ACCESS_REMOTE_READ)) return std::nullopt;
    return memory_cursor{};
  }
  if (header.kind == frame_kind::write_with_immediate && !has_receive()) return std::nullopt;
  return open_target(header, IBV_ACCESS_REMOTE_WRITE);
}

bool responder::has_receive() noexcept {
  if (receives_.completed != receives_.posted) return true;
  if (context_.shared_receives != nullptr && claim_one()) return true;
  refuse(refusal_reason::no_receive, errc::receiver_not_ready,
         "a message came while no receive was posted");
  return false;
}

std::optional<memory_cursor> responder::place_message(const frame_header& header) noexcept {
  if (!has_receive()) return std::nullopt;
  receive& oldest = receives_[receives_.completed];
  if (header.length > length_of(oldest.list)) {
    oldest.failure = IBV_WC_LOC_LEN_ERR;
    refuse(refusal_reason::invalid_request, errc::length_mismatch,
           "a message is longer than its receive buffer");
    return std::nullopt;
  }
  const memory_cursor into{oldest.list, header.length, IBV_ACCESS_LOCAL_WRITE};
  if (into.accessible(context_.keys)) return into;
  refuse_access(header);
  return std::nullopt;
}

std::optional<memory_cursor> responder::open_target(const frame_header& header,
                                                    unsigned rights) noexcept {
  target_ = {header.address, header.length, header.key};
  const memory_cursor memory{{&target_, 1}, header.length, rights};
  if (memory.accessible(context_.keys)) return memory;
  refuse_access(header);
  return std::nullopt;
}

void responder::refuse_access(const frame_header& header) noexcept {
  if (!is_message(header.kind)) {
    return refuse(refusal_reason::access, errc::disconnected,
                  "the peer reached for memory that its key does not open");
  }
  receives_[receives_.completed].failure = IBV_WC_LOC_PROT_ERR;
  refuse(refusal_reason::operation, errc::local_access,
         "a receive's key does not cover the memory that it names");
}

void responder::refuse(refusal_reason reason, errc code, const char* cause) noexcept {
  refusal_ = {.kind = frame_kind::refusal, .reason = reason, .immediate = requests_done_};
  context_.fail(error{code}.with_cause(cause));
}

void responder::on_request(const frame_header& header) noexcept {
  switch (header.kind) {
    case frame_kind::write: break;
    case frame_kind::read:
      queue_response({.kind = frame_kind::read_response, .length = header.length});
      break;
    case frame_kind::fetch_add:
    case frame_kind::compare_swap: run_atomic(header); break;
    default: complete_receive(header);
  }
  if (!context_.fault) ++requests_done_;
}

void responder::complete_receive(const frame_header& header) noexcept {
  const bool has_immediate = header.kind != frame_kind::send;
  ibv_wc completion{.wr_id = receives_[receives_.completed++].id,
                    .opcode = is_message(header.kind) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                    .byte_len = header.length,
                    .qp_num = context_.queue_pair_number,
                    .src_qp = context_.peer.queue_pair_number,
                    .wc_flags = has_immediate ? unsigned{IBV_WC_WITH_IMM} : 0U};
  completion.imm_data = htonl(header.immediate);
  context_.receive_completions.push(completion, {&receives_.freed, receives_.completed});
  if (context_.shared_receives != nullptr && context_.own.rnr_retry > 0) claim_wanted();
}

void responder::run_atomic(const frame_header& header) noexcept {
  if (header.address % atomic_size != 0) {
    return refuse(refusal_reason::invalid_request, errc::disconnected,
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
  queue_response({.kind = frame_kind::atomic_response, .address = old});
}

void responder::queue_response(const frame_header& header) noexcept {
  responses_.resize(context_.own.incoming_reads);
  responses_[(first_response_ + response_count_++) % responses_.size()] = {header, target_,
                                                                           requests_done_};
}

std::optional<frame> responder::next_frame() noexcept {
  if (response_count_ > 0) {
    const response& next = responses_[first_response_];
    const frame built{next.header, {{&next.source, 1}, next.header.length, IBV_ACCESS_REMOTE_READ}};
    if (built.payload.accessible(context_.keys)) return built;
    // The region went while the READ waited its turn.
    refuse_access({.kind = frame_kind::read});
    if (refusal_) refusal_->immediate = next.request_number;
    response_count_ = 0;
  }
  if (!refusal_) return std::nullopt;
  return frame{*std::exchange(refusal_, std::nullopt), {}};
}

void responder::on_frame_taken() noexcept {
  if (response_count_ == 0) return;
  first_response_ = (first_response_ + 1) % responses_.size();
  --response_count_;
}

bool responder::owes_counters() const noexcept {
  if (requests_told_ != requests_done_) return true;
  // News of receives can wait for another frame until the peer knows of less than half of them.
  const std::uint32_t untold = receives_.posted - receives_told_;
  return context_.own.rnr_retry > 0 && 2 * untold > receives_.posted - receives_.completed;
}

void responder::stamp_counters(frame_header& header) noexcept {
  header.requests_done = requests_told_ = requests_done_;
  header.receives_posted = receives_told_ = receives_.posted;
}

void responder::flush() noexcept {
  while (receives_.completed != receives_.posted) {
    const receive& lost = receives_[receives_.completed++];
    context_.receive_completions.push(
        completion_ring::poisoned(lost.id, lost.failure, context_.queue_pair_number),
        {&receives_.freed, receives_.completed});
  }
}

}  // namespace adverb::detail::builtin
