#include "message_writer.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <bit>
#include <utility>

namespace adverb::detail {
namespace {

constexpr literal sending = "send to";
constexpr std::uint32_t owes_any_order = 1U << message_streams;

traffic_class class_of(const pending_send& send) noexcept {
  return send.is_bulk ? traffic_class::bulk : traffic_class::small;
}

error declined_error() noexcept {
  return error{errc::local_access}
      .with_cause("the CPU can't touch the memory, and the peer did not READ the message")
      .with_remedy("have it receive into registered memory with access::read_target");
}

}  // namespace

void message_writer::set_limit(std::uint64_t max_message_bytes) noexcept {
  limit_ = max_message_bytes;
  update_direct_limit();
}

void message_writer::allow_overtaking() noexcept {
  if (std::exchange(allows_overtaking_, true)) return;
  owed_ |= owes_any_order;
  resume();
}

void message_writer::update_direct_limit() noexcept {
  const bool is_clear = !refusal_ && owed_ == 0 && streams_[0].empty();
  direct_below_ = is_clear ? std::min(limit_, small_bytes) + 1 : 0;
}

bool message_writer::try_send(outgoing_bytes::gather_list parts) noexcept {
  const record_header header{record_kind::whole, outgoing_bytes{parts}.size()};
  if (!may_go_directly(header)) return false;
  const auto gather = [parts](std::byte* into) {
    for (const std::span<const std::byte> part : parts)
      into = std::copy_n(part.data(), part.size(), into);
  };
  const std::span<std::byte> room = sink_->open_room();
  if (room.size() >= record_header::wire_size + header.length) {
    sink_->commit(record_header::wire_size + header.length);
    gather(header.encode(room.data()));
    return true;
  }
  if (room.data() != nullptr || header.length > packet_sink::short_bytes) return false;
  std::array<std::byte, packet_sink::short_bytes> joined;
  gather(joined.data());
  return sink_->try_begin(header.word(), std::span{joined}.first(header.length));
}

bool message_writer::start(pending_send& send, bool stopped) noexcept {
  if (stopped || refusal_ || send.rest.size() > limit_) return refuse(send, stopped);
  if (send.failure) return true;
  send.is_bulk = send.rest.size() > small_bytes;
  send.stream = allows_overtaking_ && peer_allows_overtaking_ ? stream_for(send.rest.size()) : 0;
  send.after_writes = follows_writes_ ? writes_.position() : 0;

  const bool is_first = send.stream == 0 ? streams_[0].empty() : idle();
  if (is_first && advance(send)) return true;
  if (send.reached != pending_send::stage::offered) ++stalls_;
  streams_[send.stream].push_back(send);
  ++waiting_;
  update_direct_limit();
  if (send.region != nullptr) note_new_use();
  return false;
}

bool message_writer::refuse(pending_send& send, bool stopped) const noexcept {
  error why = stopped ? errc::cancelled : refusal_.value_or(errc::too_large);
  if (why == errc::too_large) {
    why = why.with_cause("the message has {} bytes, and may have {}", send.rest.size(), limit_)
              .with_remedy("raise max_message_bytes at both ends");
  }
  send.failure = port_.with_context(why, sending);
  return true;
}

void message_writer::resume() noexcept {
  if ((idle() && owed_ == 0) || frozen_) return;
  if (owed_ != 0) write_owed();
  // Give bulk one packet first if it was skipped last time. Otherwise small messages could starve
  // it.
  if (std::exchange(bulk_was_passed_over_, false)) take_bulk_turn(traffic_class::small);
  intrusive_list<pending_send>& in_order = streams_[0];
  for (; !in_order.empty() && advance(in_order.front()); bulk_was_passed_over_ = !idle()) {
    finish(in_order.front(), std::nullopt);
  }
  while (!idle() && take_bulk_turn(traffic_class::bulk)) bulk_was_passed_over_ = false;
  update_direct_limit();
  if (idle() && refusal_) on_drained_();
}

bool message_writer::take_bulk_turn(traffic_class kind) noexcept {
  for (std::size_t i = 1; i < message_streams; ++i) {
    const auto next =
        static_cast<stream_number>(((last_turn_ + i - 1) % (message_streams - 1)) + 1);
    if (streams_[next].empty()) continue;
    const step taken = take_step(streams_[next].front(), kind);
    if (taken == step::blocked) continue;
    last_turn_ = next;
    if (taken == step::finished) finish(streams_[next].front(), std::nullopt);
    return true;
  }
  return false;
}

bool message_writer::advance(pending_send& send) noexcept {
  step taken = step::advanced;
  while (taken == step::advanced) taken = take_step(send, class_of(send));
  return taken == step::finished;
}

message_writer::step message_writer::take_step(pending_send& send, traffic_class kind) noexcept {
  switch (send.reached) {
    case pending_send::stage::fresh: return begin(send, kind);
    case pending_send::stage::streaming: return write_part(send, kind);
    case pending_send::stage::offered: break;
    case pending_send::stage::taken:
      if (write_empty(record_kind::confirm, 0)) return step::finished;
  }
  return step::blocked;
}

message_writer::step message_writer::begin(pending_send& send, traffic_class kind) noexcept {
  if (owed_ != 0 || !writes_.has_passed(send.after_writes)) return step::blocked;
  // Copy instead of offering where that is better. An offer blocks all other messages, and leaves
  // the link idle for two round trips. On a lane, copying is faster than a READ.
  if (send.offer && send.may_copy && (allows_overtaking_ || sink_ != &outbox_ || meter_.is_far()))
    send.offer.reset();
  message_length_bytes length{};
  const std::size_t whole = record_header::wire_size + send.rest.size();
  const std::size_t opening =
      record_header::wire_size + length.size() + (send.offer ? remote_slice::wire_size : 0);
  const bool may_fit = !send.offer && whole <= sink_->capacity();
  const std::span<std::byte> room = sink_->reserve(may_fit ? whole : opening, kind);
  if (room.empty()) return step::blocked;
  if (!send.offer && whole <= room.size()) {
    write(room, {record_kind::whole, send.rest.size(), send.stream}, send);
    return step::finished;
  }

  put<0>(length, send.rest.size());
  std::byte* const body =
      record_header{record_kind::begin, length.size(), send.stream}.encode(room.data());
  std::ranges::copy(length, body);
  sink_->commit(opening);
  send.reached = send.offer ? pending_send::stage::offered : pending_send::stage::streaming;
  if (send.offer) {
    std::ranges::copy(send.offer->encode(), body + length.size());
    outbox_.seal_with(packet_flag::offer);
  }
  return step::advanced;
}

message_writer::step message_writer::write_part(pending_send& send, traffic_class kind) noexcept {
  // If the open packet has less space than this, the part goes in a new packet.
  const std::uint64_t least = std::min<std::uint64_t>(send.rest.size(), sink_->capacity() / 8);
  const std::span<std::byte> room = sink_->reserve(record_header::wire_size + least, kind);
  if (room.empty()) return step::blocked;
  const std::size_t length =
      std::min<std::uint64_t>(send.rest.size(), room.size() - record_header::wire_size);
  write(room, {record_kind::part, length, send.stream}, send);
  return send.rest.size() == 0 ? step::finished : step::advanced;
}

void message_writer::write(std::span<std::byte> room, record_header header,
                           pending_send& send) noexcept {
  sink_->commit(record_header::wire_size + header.length);
  send.rest.move_to(header.encode(room.data()), header.length);
}

bool message_writer::write_empty(record_kind kind, stream_number stream) noexcept {
  const std::span<std::byte> room = sink_->reserve(record_header::wire_size);
  if (room.empty()) return false;
  record_header{kind, 0, stream}.encode(room.data());
  sink_->commit(record_header::wire_size);
  return true;
}

void message_writer::write_owed() noexcept {
  // No record may follow `closing`. None is needed, since `closing` also makes the peer drop
  // unfinished messages.
  if ((refusal_ && idle()) || has_open_offer()) return;
  for (; owed_ != 0; owed_ &= owed_ - 1) {
    const auto stream = static_cast<stream_number>(std::countr_zero(owed_));
    const bool is_drop = stream < message_streams;
    if (!write_empty(is_drop ? record_kind::drop : record_kind::any_order, is_drop ? stream : 0)) {
      return;
    }
    if (is_drop) note_rare_state("partial message dropped");
  }
}

bool message_writer::has_open_offer() noexcept {
  return !streams_[0].empty() && streams_[0].front().reached == pending_send::stage::offered;
}

bool message_writer::on_answer(bool taken) noexcept {
  if (!has_open_offer()) return false;
  withdrawal_.reset();
  pending_send& send = streams_[0].front();
  send.reached = taken ? pending_send::stage::taken : pending_send::stage::streaming;
  if (send.stopping) {
    stop(send);
  } else if (taken || send.may_copy) {
    resume();
  } else {
    cut_short(send, declined_error());
  }
  return true;
}

void message_writer::stop(pending_send& send) noexcept {
  if (send.reached == pending_send::stage::offered) {
    send.stopping = true;
    outbox_.signal(packet_flag::withdraw);
    withdrawal_.emplace(meter_, grace_period_, send.rest.size(),
                        callback<>::to<&message_writer::on_grace_over>(this));
    return;
  }
  const bool delivered = send.reached == pending_send::stage::taken && !frozen_ && advance(send);
  if (delivered) note_rare_state("stopped send delivered");
  cut_short(send, delivered ? std::nullopt : std::optional<error>{errc::cancelled});
}

void message_writer::cut_short(pending_send& send, const std::optional<error>& failure) noexcept {
  if (failure && send.reached != pending_send::stage::fresh) owed_ |= 1U << send.stream;
  finish(send, failure);
  if (idle() && refusal_) return on_drained_();
  resume();
}

void message_writer::on_grace_over() noexcept {
  note_rare_state("grace period over for an offer");
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because the peer did not release a cancelled send's memory"));
}

void message_writer::refuse_more(const error& reason) noexcept {
  if (refusal_) return;
  refusal_ = reason;
  update_direct_limit();
  if (idle()) on_drained_();
}

std::uint64_t message_writer::backlog() noexcept {
  std::uint64_t sum = 0;
  for (intrusive_list<pending_send>& stream : streams_) {
    for (const pending_send& send : stream) sum += send.rest.size();
  }
  return sum;
}

void message_writer::list_regions(region_visitor visit) {
  for (intrusive_list<pending_send>& stream : streams_) {
    for (const pending_send& send : stream) visit(region_name::of(send.region));
  }
}

void message_writer::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a send");
  abort_channel_(region_destroyed_error());
}

void message_writer::fail_all(const error& reason) noexcept {
  end_uses();
  withdrawal_.reset();
  frozen_ = true;
  if (!refusal_) refusal_ = reason;
  update_direct_limit();
  for (intrusive_list<pending_send>& stream : streams_) {
    while (!stream.empty()) {
      pending_send& send = stream.front();
      finish(send, send.stopping ? reason.with_code(errc::cancelled) : reason);
    }
  }
}

void message_writer::finish(pending_send& send, std::optional<error> failure) noexcept {
  if (failure) send.failure = port_.with_context(*failure, sending);
  send.unlink();
  --waiting_;
  update_direct_limit();
  send.complete();
}

}  // namespace adverb::detail
