#include "soft_queue_pair.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cerrno>
#include <chrono>

namespace adverb::detail::builtin {
namespace {

/// The pause between two tries of a message that rdma_cm gives InfiniBand and RoCE.
constexpr std::chrono::milliseconds retry_interval{655};
constexpr std::chrono::milliseconds sign_of_life_interval{2};

bool is_request(frame_kind kind) noexcept {
  return kind >= frame_kind::send && kind <= frame_kind::compare_swap;
}

bool is_response(frame_kind kind) noexcept {
  return kind == frame_kind::read_response || kind == frame_kind::atomic_response;
}

/// Posts a chain up to its first bad request, which `refused` is pointed at.
template <class Half, class Request>
int post_chain(Half& half, Request* first, Request** refused) {
  for (Request* next = first; next != nullptr; next = next->next) {
    if (const int status = half.post(*next); status != 0) {
      *refused = next;
      return status;
    }
  }
  return 0;
}

}  // namespace

soft_queue_pair::soft_queue_pair(builtin_driver& device, const queue_pair_parents& parents,
                                 const ibv_qp_init_attr& attributes, byte_link& link,
                                 endpoint_observer& observer)
    : ibv_qp{.context = parents.domain->context,
             .qp_context = attributes.qp_context,
             .pd = parents.domain.get(),
             .send_cq = parents.send_completions.get(),
             .recv_cq = parents.receive_completions.get(),
             .srq = parents.shared_receives.get(),
             .qp_num = device.next_queue_pair_number(),
             .state = IBV_QPS_INIT,
             .qp_type = IBV_QPT_RC},
      parents_(parents),
      keys_(static_cast<key_table&>(*pd)),
      link_(link),
      observer_(observer),
      context_{.keys = keys_,
               .send_completions = static_cast<completion_ring&>(*send_cq),
               .receive_completions = static_cast<completion_ring&>(*recv_cq),
               .shared_receives = static_cast<soft_shared_queue*>(srq),
               .queue_pair_number = qp_num},
      requester_(device.make_requester(context_, attributes.cap)),
      responder_(context_, attributes.cap,
                 callback<>::to<&soft_queue_pair::on_receive_posted>(this)) {}

soft_queue_pair::~soft_queue_pair() {
  closing_ = true;
  if (state == IBV_QPS_RTS) static_cast<void>(write_link());
  // As on Soft-iWARP, what is left is flushed. That also gives the shared receives back.
  requester_->flush();
  responder_.flush();
}

void soft_queue_pair::on_receive_posted() noexcept {
  if (state != IBV_QPS_RTS) return;
  responder_.claim_wanted();
  transmit_soon_.request();
}

void soft_queue_pair::greet(greeting own) {
  own.queue_pair_number = qp_num;
  writer_.write_preamble(own.encode());
  context_.own = std::move(own);
  transmit_soon_.request();
}

void soft_queue_pair::start(greeting peer) {
  context_.peer = std::move(peer);
  state = IBV_QPS_RTS;
  transmit_soon_.request();
}

int soft_queue_pair::post_send(ibv_send_wr* first, ibv_send_wr** refused) noexcept {
  if (state == IBV_QPS_INIT) {
    *refused = first;
    return EINVAL;
  }
  int status = 0;
  try {
    status = post_chain(*requester_, first, refused);
  } catch (const std::bad_alloc&) {
    context_.fail(out_of_memory());
  }
  if (state == IBV_QPS_ERR) requester_->flush();
  transmit();
  return status;
}

int soft_queue_pair::post_recv(ibv_recv_wr* first, ibv_recv_wr** refused) noexcept {
  const int status = post_chain(responder_, first, refused);
  if (state == IBV_QPS_ERR) responder_.flush();
  if (state == IBV_QPS_RTS && responder_.owes_counters()) transmit_soon_.request();
  return status;
}

void soft_queue_pair::on_link_ready() noexcept {
  receive();
  transmit_soon_.request();
}

void soft_queue_pair::receive() noexcept {
  if (state != IBV_QPS_RTS) return;
  if (read_link()) receive_more_.request();
  act_on_fault();
  // Not at once: the coroutines that this wakes may send something for the answer to ride on.
  transmit_soon_.request();
}

bool soft_queue_pair::read_link() noexcept {
  const auto pin = keys_.pin();
  if (!reader_.unfinished().accessible(keys_)) {
    if (is_request(reader_.header().kind)) {
      responder_.refuse_access(reader_.header());
    } else {
      requester_->fail_receiving(IBV_WC_LOC_PROT_ERR);
    }
    return false;
  }
  const std::uint64_t before = reader_.bytes_read();
  const result<pump_result> outcome = reader_.pump(link_, *this);
  if (reader_.unfinished().remaining() > 0 && reader_.bytes_read() != before)
    note_partial_payload();
  if (!outcome) context_.fail(outcome.error());
  return !context_.fault && *outcome == pump_result::budget_spent;
}

/// The sender of a long frame would otherwise hear nothing until its end. A counters frame has no
/// payload, and so is never answered in this way.
void soft_queue_pair::note_partial_payload() noexcept {
  const time_point recently = scheduler::current().recent_time;
  if (recently < next_sign_of_life_) return;
  next_sign_of_life_ = recently + sign_of_life_interval;
  owes_sign_of_life_ = true;
}

bool soft_queue_pair::on_header(const frame_header& header, link_counters counters,
                                memory_cursor& payload) noexcept {
  requester_->on_counters(counters);
  if (context_.fault) return false;
  if (is_request(header.kind)) return responder_.on_request_header(header, payload);
  if (is_response(header.kind)) return requester_->on_response_header(header, payload);
  if (header.kind == frame_kind::counters && header.length == 0) {
    if (header.reason == nak_reason::no_receive) responder_.on_receives_requested(header.immediate);
    return true;
  }
  if (header.kind == frame_kind::nak) {
    requester_->on_nak(header);
  } else {
    context_.violate("the peer sent a frame of an unknown kind");
  }
  return false;
}

bool soft_queue_pair::on_payload(const frame_header& header) noexcept {
  if (is_request(header.kind)) responder_.on_request(header);
  if (is_response(header.kind)) requester_->on_response();
  return !context_.fault;
}

void soft_queue_pair::transmit() noexcept {
  transmit_soon_.cancel();
  if (state == IBV_QPS_ERR) return;
  if (const result<void> written = write_link(); !written) {
    // The peer may have said why before it went.
    while (state == IBV_QPS_RTS && !context_.fault && read_link()) {
    }
    context_.fail(written.error());
  }
  watch_starvation();
  act_on_fault();
}

result<void> soft_queue_pair::write_link() noexcept try {
  if (batch_is_broken_) return {};
  const auto pin = keys_.pin();
  const std::span unfinished = writer_.unfinished();
  for (const frame_writer::gathered_payload& each : unfinished) {
    if (each.rest.accessible(keys_)) continue;
    // Its header is in the batch already, so the peer can't be told.
    if (&each == unfinished.data() && is_request(each.kind))
      requester_->fail_sending(IBV_WC_LOC_PROT_ERR);
    context_.fail(error{errc::disconnected}.with_cause("a region went while the peer read it"));
    return {};
  }
  const result<pump_result> outcome = writer_.pump(link_, *this);
  if (!outcome) return outcome.error();
  if (*outcome == pump_result::budget_spent) transmit_soon_.request();
  return {};
} catch (const std::bad_alloc&) {
  batch_is_broken_ = true;
  context_.fail(out_of_memory());
  return {};
}

void soft_queue_pair::fill(frame_writer& writer) {
  if (state != IBV_QPS_RTS) return;
  const std::size_t before = writer.staged_size();
  writer.counters = responder_.counters();
  // The halves take turns at going first, so that neither can starve the other.
  const half second = last_to_fill_;
  fill_from(second == half::requester ? half::responder : half::requester);
  if (writer.has_room()) fill_from(second);
  const bool owes_frame = std::exchange(owes_sign_of_life_, false) || responder_.owes_counters();
  if (writer.staged_size() == before && owes_frame) writer.add({});
  if (writer.staged_size() != before) responder_.on_counters_told();
}

inline void soft_queue_pair::fill_from(half source) {
  if (source == half::responder) {
    responder_.fill(writer_);
  } else if (!closing_ && !context_.fault) {
    requester_->fill(writer_);
  }
  if (!writer_.has_room()) last_to_fill_ = source;
}

void soft_queue_pair::on_payload_written(frame_kind kind) noexcept {
  if (is_request(kind)) {
    requester_->on_payload_written();
  } else {
    responder_.on_payload_written();
  }
}

void soft_queue_pair::watch_starvation() noexcept {
  const std::optional<std::uint32_t> starved = requester_->starved();
  if (context_.peer.rnr_retry == rnr_retry_forever || starved == timed_request_) return;
  timed_request_ = starved;
  starvation_timer_.cancel();
  if (starved) starvation_timer_.start(deadline_after(context_.peer.rnr_retry * retry_interval));
}

void soft_queue_pair::on_starved_too_long() noexcept {
  requester_->fail_next(IBV_WC_RNR_RETRY_EXC_ERR);
  act_on_fault();
}

void soft_queue_pair::enter_error_state() noexcept {
  if (state == IBV_QPS_ERR) return;
  // What the peer is owed, and then the NAK, if the link takes them now.
  static_cast<void>(write_link());
  state = IBV_QPS_ERR;
  starvation_timer_.cancel();
  requester_->flush();
  responder_.flush();
  context_.send_completions.publish();
  context_.receive_completions.publish();
  observer_.on_failure(*context_.fault);
}

}  // namespace adverb::detail::builtin
