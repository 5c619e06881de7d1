#include "packet_outbox.hpp"

#include <algorithm>

namespace adverb::detail {

packet_outbox::packet_outbox(const protocol_port& port, credit_ledger& credits,
                             packet_memory& memory, callback<> on_room) noexcept
    : port_(port),
      credits_(credits),
      on_room_(on_room),
      sizer_(memory, callback<>::to<&packet_outbox::on_shrink>(this)) {
  for (slot& each : slots_) each.request.emplace(callback<>::to<&packet_outbox::retry_refused>(this));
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
  flush_.cancel();
  sizer_.shut();
}

void packet_outbox::open_packet(std::size_t /*wanted*/, traffic_class kind) noexcept {
  const bool last_was_full = next_ != nullptr;
  if (last_was_full) dispatch(packet_class::data);
  const std::uint32_t kept_back = kind == traffic_class::bulk && sizer_.is_elastic()
                                      ? data_packets - packet_sizer::bulk_packets
                                      : 0;
  if (credits_.data_credits() > kept_back && claim_slot()) [[likely]] {
    capacity_ = sizer_.packet_bytes(credits_.next_size()) - packet_header::wire_size;
    end_ = next_ + capacity_;
    flush_.request();
  } else {
    refused_ = stalled_ = true;
  }
  if (last_was_full) sizer_.on_packet_full(next_ == nullptr);
}

inline bool packet_outbox::claim_slot() noexcept {
  slot& free = slots_[slot_];
  if (!open_ || free.request->in_flight()) return false;
  if (free.buffers != sizer_.buffers()) [[unlikely]] {
    free.buffers = sizer_.buffers();
    free.memory = free.buffers->for_send(slot_);
  }
  next_ = free.memory.bytes().data() + packet_header::wire_size;
  return true;
}

bool packet_outbox::begin_control_packet() noexcept {
  if (credits_.may_send_control() && claim_slot()) return true;
  refused_ = true;
  return false;
}

void packet_outbox::seal_with(packet_flag flag) noexcept {
  flags_ |= static_cast<std::uint16_t>(flag);
  dispatch(packet_class::data);
}

void packet_outbox::signal(packet_flag flag) noexcept {
  flags_ |= static_cast<std::uint16_t>(flag);
  send_heartbeat();
}

void packet_outbox::send_heartbeat() noexcept {
  packets_due_ = std::max(packets_due_, 1U);
  reconsider();
}

// A posted receive can't be taken back, so the peer's large ones have to be used up.
void packet_outbox::on_shrink() noexcept {
  packets_due_ = data_packets + control_packets + 1;
  reconsider();
}

bool packet_outbox::send_control(packet_flag flag, std::span<const std::byte> body) noexcept {
  if (next_ != nullptr) dispatch(packet_class::data);
  if (!begin_control_packet()) return false;
  next_ = std::ranges::copy(body, next_).out;
  flags_ |= static_cast<std::uint16_t>(flag);
  dispatch(packet_class::control);
  return true;
}

void packet_outbox::dispatch(packet_class kind) noexcept {
  slot& full = slots_[slot_];
  std::byte* const start = full.memory.bytes().data();
  const auto length = static_cast<std::size_t>(next_ - start);
  next_ = end_ = nullptr;
  packet_header header{.flags = std::exchange(flags_, 0), .wanted = sizer_.wanted()};
  credits_.spend(kind, header);
  header.encode(start);
  full.data_bytes = kind == packet_class::data ? length : 0;
  if (kind == packet_class::data) sizer_.on_data_sent(length);
  port_.post_send(*full.request, full.memory.slice(0, length));
  slot_ = slot_ + 1 == slots_.size() ? 0 : slot_ + 1;
  active_ = true;
  if (packets_due_ > 0 && --packets_due_ > 0) flush_.request();
}

void packet_outbox::flush() noexcept {
  if (next_ != nullptr) {
    dispatch(packet_class::data);
  } else if (control_is_due() && begin_control_packet()) {
    dispatch(packet_class::control);
  }
  port_.ring_doorbells();
}

bool packet_outbox::has_sent_all() noexcept {
  const slot& last = slots_[(slot_ + slots_.size() - 1) % slots_.size()];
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
