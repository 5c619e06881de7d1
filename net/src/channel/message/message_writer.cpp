#include "message_writer.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr literal sending = "send to";
/// A packet with less room than this is not worth a part.
constexpr std::uint64_t smallest_part = 256;

}  // namespace

bool message_writer::start(message_send& send, bool stopped) noexcept {
  if (stopped || refusal_ || send.remaining > limit_) [[unlikely]] {
    return refuse(send, stopped);
  }
  if (waiting_.empty() && advance(send)) return true;
  if (send.reached != message_send::stage::offered) port_.count_credit_stall();
  waiting_.push_back(send);
  if (send.region != nullptr) note_new_use();
  return false;
}

bool message_writer::refuse(message_send& send, bool stopped) const noexcept {
  error why = stopped ? errc::cancelled : refusal_.value_or(errc::too_large);
  if (why == errc::too_large) {
    why = why.with_cause(
                 fmt::format("the message has {} bytes, and may have {}", send.remaining, limit_))
              .with_remedy("raise max_message_bytes at both ends");
  }
  send.failure = port_.with_context(why, sending);
  return true;
}

void message_writer::resume() noexcept {
  if (owes_drop_) [[unlikely]] {
    write_drop();
  }
  if (waiting_.empty() || frozen_) return;
  while (!waiting_.empty() && advance(waiting_.front())) finish(waiting_.front(), std::nullopt);
  if (waiting_.empty() && refusal_) on_drained_();
}

[[gnu::always_inline]] inline bool message_writer::advance(message_send& send) noexcept {
  switch (send.reached) {
    case message_send::stage::fresh:
      if (!outbox_.is_open() || owes_drop_) return false;
      if (!send.offer && send.remaining <= outbox_.capacity() - record_header::wire_size) {
        return write(record_kind::whole, send, send.remaining);
      }
      return begin(send) && stream(send);
    case message_send::stage::streaming: return stream(send);
    case message_send::stage::offered: return false;
    case message_send::stage::taken: return write(record_kind::confirm, send, 0);
  }
  return false;
}

[[gnu::always_inline]] inline bool message_writer::write(record_kind kind, message_send& send,
                                                         std::size_t length) noexcept {
  const std::span<std::byte> room = outbox_.room(record_header::wire_size + length);
  if (room.empty()) return false;
  send.copy_next(record_header{kind, length}.encode(room.data()), length);
  outbox_.commit(record_header::wire_size + length);
  return true;
}

/// Says whether parts may follow.
bool message_writer::begin(message_send& send) noexcept {
  message_length_bytes length{};
  put<0>(length, send.remaining);
  const std::size_t size =
      record_header::wire_size + length.size() + (send.offer ? remote_slice::wire_size : 0);
  const std::span<std::byte> room = outbox_.room(size);
  if (room.empty()) return false;
  std::byte* const body = record_header{record_kind::begin, length.size()}.encode(room.data());
  std::ranges::copy(length, body);
  outbox_.commit(size);
  send.reached = send.offer ? message_send::stage::offered : message_send::stage::streaming;
  if (!send.offer) return true;
  std::ranges::copy(send.offer->encode(), body + length.size());
  outbox_.seal_with(packet_flag::offer);
  return false;
}

bool message_writer::stream(message_send& send) noexcept {
  while (send.remaining > 0) {
    const std::size_t room =
        outbox_.room(record_header::wire_size + std::min(send.remaining, smallest_part)).size();
    if (room == 0) return false;
    write(record_kind::part, send,
          std::min<std::uint64_t>(send.remaining, room - record_header::wire_size));
  }
  return true;
}

void message_writer::write_drop() noexcept {
  // No record may follow `closing`, which makes the peer drop the message too.
  if (frozen_ || (refusal_ && waiting_.empty())) return;
  const std::span<std::byte> room = outbox_.room(record_header::wire_size);
  if (room.empty()) return;
  record_header{record_kind::drop, 0}.encode(room.data());
  outbox_.commit(record_header::wire_size);
  note_rare_state("partial message dropped");
  owes_drop_ = false;
}

bool message_writer::on_answer(bool taken) noexcept {
  if (waiting_.empty() || waiting_.front().reached != message_send::stage::offered) return false;
  grace_timer_.cancel();
  message_send& send = waiting_.front();
  send.reached = taken ? message_send::stage::taken : message_send::stage::streaming;
  if (send.stopping) stop(send);
  return true;
}

void message_writer::stop(message_send& send) noexcept {
  if (send.reached == message_send::stage::offered) {
    send.stopping = true;
    outbox_.signal(packet_flag::withdraw);
    return grace_timer_.start(deadline_after(grace_period_));
  }
  const bool delivered = send.reached == message_send::stage::taken && !frozen_ && advance(send);
  if (delivered) note_rare_state("stopped send delivered");
  owes_drop_ = owes_drop_ || (!delivered && send.reached != message_send::stage::fresh);
  finish(send, delivered ? std::nullopt : std::optional<error>{errc::cancelled});
  if (waiting_.empty() && refusal_) return on_drained_();
  resume();
}

void message_writer::on_grace_over() noexcept {
  note_rare_state("grace period over for an offer");
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because the peer did not let go of a stopped send's memory"));
}

void message_writer::refuse_more(const error& reason) noexcept {
  if (refusal_) return;
  refusal_ = reason;
  if (waiting_.empty()) on_drained_();
}

void message_writer::list_regions(std::vector<region_name>& names) {
  for (const message_send& send : waiting_) names.push_back(region_name::of(send.region));
}

void message_writer::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a send");
  abort_channel_(region_destroyed_error());
}

void message_writer::fail_all(const error& reason) noexcept {
  end_uses();
  grace_timer_.cancel();
  if (!refusal_) refusal_ = reason;
  while (!waiting_.empty()) {
    message_send& send = waiting_.front();
    finish(send, send.stopping ? reason.with_code(errc::cancelled) : reason);
  }
}

void message_writer::finish(message_send& send, std::optional<error> failure) noexcept {
  if (failure) send.failure = port_.with_context(*failure, sending);
  send.unlink();
  send.complete();
}

}  // namespace adverb::detail
