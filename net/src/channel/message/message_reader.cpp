#include "message_reader.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

/// Every device takes a READ of this size, and a stop waits for at most one.
constexpr std::size_t pull_piece_bytes = 4U << 20U;

}  // namespace

bool message_reader::start(pending_receive& receive, bool stopped) noexcept {
  if (!stopped && waiting_.empty() && serve_at_once(receive)) return true;
  if (stopped) [[unlikely]] {
    fail(receive, errc::cancelled);
    return true;
  }
  if (waiting_.empty() && serve(receive)) return true;
  waiting_.push_back(receive);
  if (origin_of(receive.into).region != nullptr) note_new_use();
  return false;
}

void message_reader::resume() noexcept {
  while (!waiting_.empty()) {
    // Out of the list meanwhile, since a fault in a record comes back here.
    pending_receive& oldest = waiting_.pop_front();
    if (!serve(oldest)) return waiting_.push_front(oldest);
    oldest.complete();
  }
}

void message_reader::stop(pending_receive& receive) noexcept {
  const bool oldest = &receive == &waiting_.front();
  receive.stopping = true;
  if (oldest && pulling()) {
    note_rare_state("receive stopped during READ");
    return grace_timer_.start(deadline_after(grace_period_));
  }
  fail(receive, errc::cancelled);
  receive.unlink();
  receive.complete();
  if (oldest && assembly_) note_rare_state("receive stopped mid-message");
  if (oldest && assembly_ && !assembly_->move_to_heap()) run_out_of_memory();
}

/// The usual case: the next record is a whole message.
[[gnu::always_inline]] inline bool message_reader::serve_at_once(
    pending_receive& receive) noexcept {
  const std::span<const std::byte> records = inbox_.records();
  if (assembly_ || records.size() < record_header::wire_size) return false;
  const record_header header = record_header::decode(records.first<record_header::wire_size>());
  const std::span<const std::byte> rest = records.subspan(record_header::wire_size);
  if (header.kind != record_kind::whole ||
      header.length > std::min<std::uint64_t>(rest.size(), limit_))
    return false;
  deliver_whole(receive, rest.first(header.length));
  return true;
}

bool message_reader::serve(pending_receive& receive) noexcept {
  while (!pulling()) {
    if (assembly_ && assembly_->missing() == 0 && !unconfirmed_) {
      deliver_assembly(receive);
      return true;
    }
    const std::span<const std::byte> records = inbox_.records();
    if (records.empty()) return serve_from_nothing(receive);
    if (take_record(receive, records)) return true;
  }
  return false;
}

bool message_reader::serve_from_nothing(pending_receive& receive) noexcept {
  if (ended_) assembly_.reset();
  if (!ended_ && (!draining_ || assembly_)) return false;
  fail(receive, ended_ ? *ended_ : error{errc::cancelled}.with_cause("the server is stopping"));
  return true;
}

bool message_reader::take_record(pending_receive& receive,
                                 std::span<const std::byte> records) noexcept {
  constexpr std::size_t header_size = record_header::wire_size;
  const record_header header = records.size() >= header_size
                                   ? record_header::decode(records.first<header_size>())
                                   : record_header{record_kind::whole, 0};
  if (header_size + header.length > records.size()) {
    violate("the peer sent a record that is cut short");
    return false;
  }
  const std::span<const std::byte> body = records.subspan(header_size, header.length);
  if (header.kind == record_kind::whole && body.size() <= limit_) {
    assembly_.reset();
    unconfirmed_ = false;
    deliver_whole(receive, body);
    return true;
  }
  if (header.kind == record_kind::begin && body.size() == message_length_bytes{}.size()) {
    begin_assembly(receive, body);
  } else if (header.kind == record_kind::part && assembly_ && body.size() <= assembly_->missing()) {
    assembly_->append(body);
    inbox_.consume(header_size + body.size());
  } else if (header.kind == record_kind::drop ||
             (header.kind == record_kind::confirm && unconfirmed_)) {
    if (header.kind == record_kind::drop) assembly_.reset();
    unconfirmed_ = false;
    inbox_.consume(header_size + body.size());
  } else {
    violate("the peer sent a record that is impossible where it is");
  }
  return false;
}

[[gnu::always_inline]] inline void message_reader::deliver_whole(
    pending_receive& receive, std::span<const std::byte> body) noexcept {
  if (!receive.leases) {
    if (!copy_out(receive, body)) return;
  } else if (buffer_hold lease = inbox_.try_lease()) {
    receive.leased = {std::move(lease), body};
  } else {
    receive.leased = message::copy_of(body);
  }
  inbox_.consume(record_header::wire_size + body.size());
}

void message_reader::deliver_assembly(pending_receive& receive) noexcept {
  if (receive.leases) {
    receive.leased = assembly_->release();
  } else if (!assembly_->on_heap()) {
    receive.filled = assembly_->filled();
  } else if (!copy_out(receive, assembly_->bytes())) {
    return;
  }
  assembly_.reset();
}

/// Says whether the bytes fitted.
inline bool message_reader::copy_out(pending_receive& receive,
                                     std::span<const std::byte> bytes) noexcept {
  if (bytes.size() > receive.into.size()) {
    fail_as_too_short(receive, bytes.size());
    return false;
  }
  std::ranges::copy(bytes, receive.into.bytes().begin());
  receive.filled = bytes.size();
  return true;
}

void message_reader::begin_assembly(pending_receive& receive,
                                    std::span<const std::byte> body) noexcept {
  std::uint64_t size = 0;
  get<0>(body.first<sizeof size>(), size);
  if (size == 0 || size > limit_) return violate("the peer began a message of a forbidden length");
  inbox_.consume(record_header::wire_size + body.size());
  assembly_.reset();
  unconfirmed_ = false;
  assembly_ = assembly::begin(size, receive.into.bytes());
  if (!assembly_) return run_out_of_memory();

  // The peer sends no record while its offer is open, so that is for the last one.
  if (!offer_ || !inbox_.records().empty()) return;
  if (offer_->size() != size) return violate("the peer offered memory of the wrong length");
  if (assembly_->on_heap() || origin_of(receive.into).region == nullptr) {
    note_rare_state("offer declined");
    return answer(packet_flag::declined);
  }
  pull_next(receive);
}

void message_reader::pull_next(pending_receive& receive) noexcept {
  const std::size_t offset = assembly_->filled();
  const std::size_t length = std::min(assembly_->missing(), pull_piece_bytes);
  if (!receive.stopping && !withdrawn_ &&
      port_.post_read(pull_, receive.into.slice(offset, length), offer_->slice(offset, length))) {
    note_rare_state(offset == 0 ? "offer READ" : "offer READ in several pieces");
    return;
  }
  note_rare_state("offer declined between READs");
  // Decline the offer. The sender resends in packets, which survive a receive's timeout.
  assembly_->set_filled(0);
  answer(packet_flag::declined);
}

void message_reader::on_grace_over() noexcept {
  note_rare_state("grace period over for a READ");
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because a stopped receive's READ made no progress"));
}

void message_reader::on_pulled() noexcept {
  grace_timer_.cancel();
  pending_receive& receive = waiting_.front();
  if (pull_.failed() || ended_) {
    note_rare_state("channel ended during READ");
    assembly_.reset();
  } else {
    assembly_->set_filled(assembly_->filled() + pull_.completion().byte_length());
    unconfirmed_ = assembly_->missing() == 0;
    if (unconfirmed_) {
      answer(packet_flag::taken);
    } else {
      pull_next(receive);
    }
  }
  if (receive.stopping) stop(receive);
  resume();
}

void message_reader::on_offer(remote_slice offer) noexcept {
  if (offer_) return violate("the peer made an offer while another was open");
  offer_ = offer;
}

void message_reader::on_withdrawal() noexcept {
  if (!offer_) return;
  withdrawn_ = true;
  note_rare_state(pulling() ? "offer withdrawn during READ" : "offer withdrawn before READ");
  if (!pulling()) answer(packet_flag::declined);
}

void message_reader::answer(packet_flag verdict) noexcept {
  offer_.reset();
  withdrawn_ = false;
  outbox_.signal(verdict);
}

void message_reader::drain(bool on) noexcept {
  draining_ = on;
  resume();
}

void message_reader::end(const error& reason) noexcept {
  if (!ended_) ended_ = reason;
  resume();
}

void message_reader::on_disconnected(const error& reason) noexcept {
  end(reason);
  end_uses();
}

void message_reader::list_regions(std::vector<region_name>& names) {
  for (const pending_receive& receive : waiting_) {
    names.push_back(region_name::of(origin_of(receive.into).region));
  }
}

void message_reader::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a receive");
  abort_channel_(region_destroyed_error());
}

void message_reader::abandon(const error& reason) noexcept {
  inbox_.discard_backlog();
  assembly_.reset();
  ended_ = reason;
  resume();
}

void message_reader::fail(pending_receive& receive, const error& reason) const noexcept {
  receive.failure = port_.with_context(reason, "receive from");
}

void message_reader::fail_as_too_short(pending_receive& receive,
                                       std::size_t needed) const noexcept {
  fail(receive, error{errc::length_mismatch}.with_cause(fmt::format(
                    "the message has {} bytes, and the buffer {}", needed, receive.into.size())));
}

void message_reader::violate(const char* rule) const noexcept {
  on_fault_(error{errc::protocol_violation}.with_cause(rule));
}

void message_reader::run_out_of_memory() const noexcept {
  on_fault_(error{errc::out_of_resources}
                .with_cause("the heap has no room for a message")
                .with_remedy("lower max_message_bytes"));
}

}  // namespace adverb::detail
