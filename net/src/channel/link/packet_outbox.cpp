#include "packet_outbox.hpp"

#include <algorithm>
#include <cstring>

namespace adverb::detail {

packet_outbox::packet_outbox(const protocol_port& port, credit_ledger& credits,
                             packet_memory& memory, callback<> on_room,
                             callback<packet_header&> post_receives) noexcept
    : port_(port),
      credits_(credits),
      on_room_(on_room),
      post_receives_(post_receives),
      sizer_(memory, callback<>::to<&packet_outbox::on_shrink>(this)) {
  for (slot& each : slots_)
    each.request.emplace(callback<>::to<&packet_outbox::retry_refused>(this));
}

void packet_outbox::configure(bool elastic, std::uint32_t fixed_packet_bytes) noexcept {
  sizer_.open(elastic, fixed_packet_bytes);
  capacity_ = sizer_.packet_bytes(0) - packet_header::wire_size;
}

void packet_outbox::open() noexcept {
  open_ = true;
  reconsider();
}

void packet_outbox::shut() noexcept {
  open_ = false;
  next_ = end_ = nullptr;
  sizer_.shut();
}

bool packet_outbox::try_begin(std::uint32_t word, std::span<const std::byte> rest) noexcept {
  if (credits_.data_credits() == 0 || !open_ || slot_->request->in_flight() ||
      slot_->buffers != sizer_.buffers()) {
    return false;
  }
  open_claimed_packet();
  std::byte* const start = std::exchange(next_, next_ + sizeof word + rest.size());
  std::memcpy(start, &word, sizeof word);
  std::copy_n(rest.data(), rest.size(), start + sizeof word);
  return true;
}

void packet_outbox::open_packet(std::size_t /*wanted*/, traffic_class kind) noexcept {
  const bool last_was_full = next_ != nullptr;
  if (last_was_full) dispatch_early(packet_class::data);
  const bool keeps_some = kind == traffic_class::bulk && sizer_.is_elastic();
  if (credits_.data_credits() > (keeps_some ? kept_from_bulk : 0) && claim_slot()) {
    open_claimed_packet();
  } else {
    refused_ = stalled_ = true;
  }
  if (last_was_full) sizer_.on_packet_full(next_ == nullptr);
}

[[gnu::always_inline]] inline void packet_outbox::open_claimed_packet() noexcept {
  capacity_ = sizer_.packet_bytes(credits_.next_size()) - packet_header::wire_size;
  next_ = slot_->start + packet_header::wire_size;
  end_ = next_ + capacity_;
  scheduler::running().defer(flush_);
}

bool packet_outbox::claim_slot() noexcept {
  if (!open_ || slot_->request->in_flight()) return false;
  if (slot_->buffers != sizer_.buffers()) {
    slot_->buffers = sizer_.buffers();
    const registered_slice memory =
        slot_->buffers->for_send(static_cast<std::size_t>(slot_ - slots_.data()));
    slot_->start = memory.bytes().data();
    port_.attach(*slot_->request, memory);
  }
  next_ = slot_->start + packet_header::wire_size;
  return true;
}

bool packet_outbox::begin_control_packet() noexcept {
  if (credits_.may_send_control() && claim_slot()) return true;
  refused_ = true;
  return false;
}

void packet_outbox::seal_with(packet_flag flag) noexcept {
  flags_ |= static_cast<std::uint16_t>(flag);
  dispatch_early(packet_class::data);
}

void packet_outbox::signal(packet_flag flag) noexcept {
  flags_ |= static_cast<std::uint16_t>(flag);
  send_heartbeat();
}

void packet_outbox::send_heartbeat() noexcept {
  packets_due_ = std::max(packets_due_, 1U);
  reconsider();
}

// A posted receive can't be withdrawn, so send enough packets to use up the peer's large receives.
void packet_outbox::on_shrink() noexcept {
  packets_due_ = data_packets + control_packets + 1;
  reconsider();
}

bool packet_outbox::send_control(packet_flag flag, std::span<const std::byte> body) noexcept {
  if (next_ != nullptr) dispatch_early(packet_class::data);
  if (!begin_control_packet()) return false;
  next_ = std::ranges::copy(body, next_).out;
  flags_ |= static_cast<std::uint16_t>(flag);
  dispatch_early(packet_class::control);
  return true;
}

[[gnu::always_inline]] inline void packet_outbox::dispatch(packet_class kind) noexcept {
  slot& full = *slot_;
  const auto length = static_cast<std::uint32_t>(next_ - full.start);
  next_ = end_ = nullptr;
  credits_.spend(kind);
  // A long packet always carries the owed credits. With bulk traffic in both directions, returning
  // credits in batches would leave the link idle between the batches.
  constexpr std::uint32_t long_packet = 512;
  if (credits_.repayment_worthwhile() || length >= long_packet || packets_due_ > 0 || flags_ != 0)
      [[unlikely]] {
    write_full_header();
  } else {
    packet_header{.wanted = sizer_.wanted()}.encode(full.start);
  }
  full.data_bytes = kind == packet_class::data ? length : 0;
  if (kind == packet_class::data) sizer_.on_data_sent(length);
  slot_ = &full == &slots_.back() ? slots_.data() : &full + 1;
  active_ = true;
  port_.post_send(*full.request, length);
}

void packet_outbox::write_full_header() noexcept {
  packet_header header{.flags = std::exchange(flags_, 0), .wanted = sizer_.wanted()};
  credits_.repay(header);
  post_receives_(header);
  header.encode(slot_->start);
  if (packets_due_ > 0) --packets_due_;
  if (packets_due_ > 0) flush_.request();
}

void packet_outbox::dispatch_early(packet_class kind) noexcept {
  dispatch(kind);
  flush_.request();
}

void packet_outbox::flush() noexcept {
  if (next_ != nullptr) [[likely]] {
    dispatch(packet_class::data);
  } else if (control_is_due() && begin_control_packet()) {
    dispatch(packet_class::control);
  }
  port_.ring_doorbells();
}

bool packet_outbox::has_sent_all() noexcept {
  const slot& last = slot_ == slots_.data() ? slots_.back() : *(slot_ - 1);
  if (flags_ == 0 && !last.request->in_flight()) return true;
  refused_ = true;
  return false;
}

std::uint64_t packet_outbox::bytes_in_flight() const noexcept {
  std::uint64_t sum = 0;
  for (const slot& each : slots_) sum += each.request->in_flight() ? each.data_bytes : 0;
  return sum;
}

}  // namespace adverb::detail
