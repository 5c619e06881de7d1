#include "packet_outbox.hpp"

#include <algorithm>

namespace adverb::detail {

packet_outbox::packet_outbox(const protocol_port& port, credit_ledger& credits,
                             buffer_pool& buffers, callback<> on_room) noexcept
    : port_(port), credits_(credits), on_room_(on_room) {
  for (slot& each : slots_) {
    each.buffer = buffers.try_acquire();
    each.memory = *each.buffer;
    each.request.emplace(callback<>::to<&packet_outbox::on_sent>(this));
  }
}

void packet_outbox::open(std::size_t packet_bytes) noexcept {
  packet_bytes_ = std::min<std::size_t>(packet_bytes, next().memory.size());
  reconsider();
}

void packet_outbox::shut() noexcept {
  packet_bytes_ = filled_ = 0;
  flush_.cancel();
}

bool packet_outbox::begin_packet() noexcept {
  if (filled_ > 0) dispatch();
  if (!is_open() || !credits_.may_send_data() || next().request->in_flight()) return false;
  filled_ = packet_header::wire_size;
  flush_.request();
  return true;
}

void packet_outbox::seal_with(packet_flag flag) noexcept {
  header_.add(flag);
  dispatch();
}

void packet_outbox::signal(packet_flag flag) noexcept {
  header_.add(flag);
  send_heartbeat();
}

void packet_outbox::send_heartbeat() noexcept {
  urgent_ = true;
  reconsider();
}

bool packet_outbox::send_control(packet_flag flag, std::span<const std::byte> body) noexcept {
  if (filled_ > 0) dispatch();
  if (!is_open() || !credits_.may_send_control() || next().request->in_flight()) return false;
  std::ranges::copy(body, &next().memory.bytes()[packet_header::wire_size]);
  filled_ = packet_header::wire_size + body.size();
  seal_with(flag);
  return true;
}

void packet_outbox::reconsider() noexcept {
  if (is_open() && control_is_due()) flush_.request();
}

void packet_outbox::dispatch() noexcept {
  const bool has_records = filled_ > packet_header::wire_size && !header_.has(packet_flag::release);
  credits_.spend(has_records ? packet_class::data : packet_class::control, header_);
  slot& full = next();
  std::exchange(header_, {}).encode(full.memory.bytes().data());
  port_.post_send(*full.request, full.memory.slice(0, std::exchange(filled_, 0)));
  next_ = next_ + 1 == slots_.size() ? 0 : next_ + 1;
  urgent_ = false;
  active_ = true;
}

void packet_outbox::flush() noexcept {
  if (filled_ == 0 && control_is_due() && credits_.may_send_control() &&
      !next().request->in_flight()) {
    filled_ = packet_header::wire_size;
  }
  if (filled_ > 0) dispatch();
  port_.ring_doorbells();
}

void packet_outbox::on_sent() noexcept {
  reconsider();
  on_room_();
}

}  // namespace adverb::detail
