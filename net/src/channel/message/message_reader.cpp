#include "message_reader.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

namespace adverb::detail {

bool message_reader::start_in_line(pending_receive& receive, bool stopped) noexcept {
  if (stopped) {
    fail(receive, errc::cancelled);
    return true;
  }
  return refuse_memory(receive) || (waiting_.empty() && serve(receive)) || enlist(receive);
}

bool message_reader::note_region(pending_receive& receive) noexcept {
  const bool refused = refuse_memory(receive);
  refused ? receive.unlink() : note_new_use();
  return refused;
}

bool message_reader::refuse_memory(pending_receive& receive) const noexcept {
  if (receive.copy_limit == receive.into.size()) return false;
  const transfer pull{receive.into, {0, receive.into.size(), 0}};
  const result<void> readable = port_.check(opcode::read, {&pull, 1});
  if (!readable) fail(receive, readable.error());
  return !readable;
}

bool message_reader::refuse_copy(pending_receive& receive, std::uint64_t size) const noexcept {
  if (receive.owned != nullptr || size <= receive.copy_limit) return false;
  if (!receive.has_room_for(size)) {
    fail_as_too_short(receive, size);
    return true;
  }
  fail(receive, error{errc::local_access}
                    .with_cause("the CPU can't touch the memory, and a message of {} bytes came in "
                                "packets",
                                size)
                    .with_remedy("receive this one into ordinary memory"));
  return true;
}

bool message_reader::take_next(pending_receive& receive) noexcept {
  return take_whole(receive, input_.records()) || start_in_line(receive, false);
}

// Unless `is_special_` is set, a waiting receive means that all earlier records have been consumed,
// so this packet is next.
bool message_reader::try_consume(std::span<const std::byte> packet) noexcept {
  if (waiting_.empty() || is_special_ || packet.size() < record_header::wire_size) return false;
  const std::uint32_t length =
      record_header::whole_length(packet.first<record_header::wire_size>());
  const std::span<const std::byte> body = packet.subspan(record_header::wire_size);
  if (length != body.size() || length > whole_limit_) return false;
  pending_receive& oldest = waiting_.front();
  if (oldest.owned != nullptr || oldest.calls_back()) return hand_over(body);
  if (length > oldest.copy_limit) return false;
  waiting_.pop_front();
  oldest.filled = length;
  std::copy_n(body.data(), body.size(), oldest.into.bytes().data());
  oldest.wake();
  return true;
}

bool message_reader::hand_over(std::span<const std::byte> body) noexcept {
  if (!waiting_.front().try_fill(body)) return false;
  waiting_.pop_front().complete();
  return true;
}

void message_reader::resume() noexcept {
  while (!waiting_.empty()) {
    const std::span<const std::byte> records = input_.records();
    if (records.empty() && !is_special_) return;
    // The receive is removed from the list while it is served, because an invalid record ends the
    // channel, which calls `resume` recursively.
    pending_receive& oldest = waiting_.pop_front();
    if ((is_special_ || !take_whole(oldest, records)) && !serve(oldest)) {
      waiting_.push_front(oldest);
      // Releasing a packet can destroy a region. That calls `list_regions` while this receive is
      // not in the list, so its use must be noted again.
      if (origin_of(oldest.into).region != nullptr) note_new_use();
      return;
    }
    oldest.complete();
  }
  input_.on_unclaimed();
}

void message_reader::stop(pending_receive& receive) noexcept {
  const bool oldest = &receive == &waiting_.front();
  receive.stopping = true;
  if (oldest && pulling()) {
    note_rare_state("receive stopped during READ");
    return offers_.stop();
  }
  // The message was READ into memory that the CPU can't access, so it can't be moved to the heap,
  // and the sender may count it as delivered. Wait for the sender's `confirm` or `drop`.
  if (oldest && unconfirmed_ && receive.copy_limit < receive.into.size() &&
      !assemblies_[0]->on_heap()) {
    note_rare_state("stopped receive awaits confirmation");
    confirmation_.emplace(meter_, grace_period_, 0,
                          callback<>::to<&message_reader::on_grace_over>(this));
    return;
  }
  if (oldest) confirmation_.reset();
  fail(receive, errc::cancelled);
  receive.unlink();
  std::optional<assembly>& unfinished = assemblies_[0];
  if (oldest && unfinished) note_rare_state("receive stopped mid-message");
  if (oldest && unfinished && !unfinished->move_to_heap()) run_out_of_memory();
  receive.complete();
  // Records may have arrived while the cancelled receive was waiting for a READ.
  if (oldest) resume();
}

void message_reader::on_grace_over() noexcept {
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because the peer did not confirm a cancelled receive's message"));
}

bool message_reader::serve(pending_receive& receive) noexcept {
  bool served = waits_for_room_ = false;
  while (!served && !pulling() && !waits_for_room_) {
    std::optional<assembly>& latest = assemblies_[latest_];
    const std::span<const std::byte> records = input_.records();
    if (latest && latest->missing() == 0 && (latest_ != 0 || !unconfirmed_)) {
      deliver(receive, latest);
      served = true;
    } else if (confirmation_ && !unconfirmed_) {
      fail(receive, errc::cancelled);
      served = true;
    } else if (records.empty()) {
      served = serve_from_nothing(receive);
      break;
    } else {
      served = take_record(receive, records);
    }
  }
  if (served) confirmation_.reset();
  update_special();
  return served;
}

bool message_reader::serve_from_nothing(pending_receive& receive) noexcept {
  if (ended_) drop_all();
  if (!ended_ && (!draining_ || is_assembling())) return false;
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
  const auto is = [&](record_kind kind) { return header.kind == kind && header.stream < streams_; };
  if (is(record_kind::begin) && body.size() == message_length_bytes{}.size()) {
    return begin_assembly(receive, header.stream, body);
  }
  if (is(record_kind::whole) && body.size() <= limit_) {
    drop(header.stream);
    return take_whole_record(receive, body);
  }
  if (is(record_kind::part) && assemblies_[header.stream] &&
      (header.stream != 0 || !unconfirmed_) &&
      body.size() <= assemblies_[header.stream]->missing()) {
    assembly& unfinished = *assemblies_[header.stream];
    if (refuse_copy(receive, unfinished.bytes().size())) {
      if (!unfinished.move_to_heap()) run_out_of_memory();
      return true;
    }
    unfinished.append(body);
    latest_ = header.stream;
  } else if (is(record_kind::drop)) {
    drop(header.stream);
  } else if (is(record_kind::confirm) && unconfirmed_) {
    unconfirmed_ = false;
    latest_ = 0;
  } else if (is(record_kind::any_order) && knows_any_order_) {
    handlers_.on_any_order();
  } else {
    violate("the peer sent a record that is impossible where it is");
    return false;
  }
  input_.consume(header_size + body.size());
  return false;
}

bool message_reader::take_whole_record(pending_receive& receive,
                                       std::span<const std::byte> body) noexcept {
  if (refuse_copy(receive, body.size())) return true;
  std::optional<memory_charge> charge = charge_for(receive, body.size());
  if (!charge) return false;
  if (receive.try_fill(body)) {
    keep_charge(*charge);
  } else if (survives_full_heap_) {
    std::optional dropped = assembly::begin_discarding(body.size());
    dropped->append(body);
    deliver(receive, dropped);
  } else {
    run_out_of_memory();
    return false;
  }
  input_.consume(record_header::wire_size + body.size());
  return true;
}

std::optional<memory_charge> message_reader::charge_for(const pending_receive& receive,
                                                        std::uint64_t size) noexcept {
  // After the channel has ended, the remaining messages are already in memory, so they are not
  // charged.
  if (size <= small_bytes || receive.owned == nullptr || ended_) return memory_charge{};
  delivered_ = {};
  std::uint64_t arriving = 0;
  for (const std::optional<assembly>& each : assemblies_)
    arriving += each ? each->charge.bytes() : 0;
  std::optional<memory_charge> charge = memory_.try_charge_request(size, arriving);
  waits_for_room_ = !charge;
  return charge;
}

bool message_reader::begin_assembly(pending_receive& receive, stream_number stream,
                                    std::span<const std::byte> body) noexcept {
  const auto size = load_once<std::uint64_t>(body.first<sizeof(std::uint64_t)>());
  // A message's size determines its stream, which bounds the total size of unfinished messages.
  if (size == 0 || size > limit_ || (stream != 0 && stream != stream_for(size))) {
    violate("the peer began a message of a forbidden length");
    return false;
  }
  drop(stream);
  // This receive is cancelled, so no new message may be assembled in its memory.
  if (confirmation_ && !unconfirmed_) return false;
  if (!receive.has_room_for(size)) {
    fail_as_too_short(receive, size);
    return true;
  }
  std::optional<memory_charge> charge = charge_for(receive, size);
  if (!charge) return false;
  input_.consume(record_header::wire_size + body.size());
  // If messages can overtake each other, assemble on the heap: the receive's memory must stay free
  // for whichever message completes first.
  std::optional<assembly>& begun = assemblies_[stream];
  begun = assembly::begin(size, streams_ == 1 ? receive.into.bytes() : std::span<std::byte>{});
  if (begun) {
    begun->charge = std::move(*charge);
  } else if (survives_full_heap_) {
    begun = assembly::begin_discarding(size);
  } else {
    run_out_of_memory();
    return false;
  }

  // The peer sends no record while its offer is open, so an offer belongs to the last record.
  if (!offers_.offer() || !input_.records().empty()) return false;
  if (offers_.offer()->size() != size) {
    violate("the peer offered memory of the wrong length");
  } else if (begun->on_heap() || origin_of(receive.into).region == nullptr ||
             !offers_.try_pull(receive.into.slice(0, size))) {
    note_rare_state("offer declined");
    offers_.decline();
  }
  return false;
}

void message_reader::keep_charge(memory_charge& charge) noexcept {
  if (charge.bytes() == 0) return;
  delivered_ = std::move(charge);
  delivered_at_ = now();
}

void message_reader::review_charge() noexcept {
  // The charge must expire, because the program may keep the message forever, or until other peers
  // have sent theirs.
  constexpr std::chrono::seconds time_to_answer{5};
  if (is_receiving() || now() - delivered_at_ >= time_to_answer) delivered_ = {};
}

void message_reader::deliver(pending_receive& receive, std::optional<assembly>& complete) noexcept {
  if (complete->is_discarding()) {
    dropped_ = complete->head();
    fail(receive, out_of_memory().with_cause("a message of {} bytes", complete->bytes().size()));
  } else if (receive.owned != nullptr) {
    *receive.owned = complete->release();
    keep_charge(complete->charge);
  } else if (!complete->on_heap()) {
    receive.filled = complete->bytes().size();
  } else if (refuse_copy(receive, complete->bytes().size()) ||
             !receive.try_fill(complete->bytes())) {
    return;
  }
  complete.reset();
}

void message_reader::drop(stream_number stream) noexcept {
  assemblies_[stream].reset();
  if (stream == 0) unconfirmed_ = false;
}

void message_reader::drop_all() noexcept {
  std::ranges::fill(assemblies_, std::nullopt);
  unconfirmed_ = false;
}

void message_reader::on_offer(remote_slice offer) noexcept {
  if (offers_.offer()) return violate("the peer made an offer while another was open");
  offers_.on_offer(offer);
}

void message_reader::on_pulled(bool complete) noexcept {
  if (ended_) {
    note_rare_state("channel ended during READ");
    drop(0);
  } else if (complete) {
    assemblies_[0]->set_complete();
    unconfirmed_ = true;
  }
  pending_receive& receive = waiting_.front();
  receive.stopping ? stop(receive) : resume();
}

bool message_reader::is_assembling() const noexcept {
  return std::ranges::any_of(assemblies_, &std::optional<assembly>::has_value);
}

std::uint64_t message_reader::backlog() const noexcept {
  std::uint64_t sum = 0;
  for (const std::optional<assembly>& each : assemblies_) sum += each ? each->missing() : 0;
  return pulling() ? 0 : sum;
}

void message_reader::drain(bool on) noexcept {
  draining_ = on;
  update_special();
  resume();
}

void message_reader::end(const error& reason) noexcept {
  if (!ended_) ended_ = reason;
  update_special();
  resume();
}

void message_reader::on_disconnected(const error& reason) noexcept {
  delivered_ = {};
  for (std::optional<assembly>& each : assemblies_) {
    if (each) each->charge = {};
  }
  end(reason);
  end_uses();
}

void message_reader::abandon(const error& reason) noexcept {
  drop_all();
  ended_.reset();
  end(reason);
}

void message_reader::list_regions(region_visitor visit) {
  for (const pending_receive& receive : waiting_) {
    visit(region_name::of(origin_of(receive.into).region));
  }
}

void message_reader::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a receive");
  handlers_.abort_channel(region_destroyed_error());
}

void message_reader::fail(pending_receive& receive, const error& reason) const noexcept {
  receive.failure = port_.with_context(reason, "receive from");
}

void message_reader::fail_as_too_short(pending_receive& receive,
                                       std::uint64_t needed) const noexcept {
  fail(receive, error{errc::length_mismatch}.with_cause(
                    "the message has {} bytes, and the buffer {}", needed, receive.into.size()));
}

void message_reader::violate(const char* rule) const noexcept {
  handlers_.on_fault(error{errc::protocol_violation}.with_cause(rule));
}

void message_reader::run_out_of_memory() const noexcept {
  handlers_.on_fault(out_of_memory().with_cause("the heap has no room for a message"));
}

}  // namespace adverb::detail
