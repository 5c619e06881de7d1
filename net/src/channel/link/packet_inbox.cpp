#include "packet_inbox.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>

namespace adverb::detail {
namespace {

/// Removes the attachment from the end of `body`, and returns it. The header's flags determine
/// whether there is one, and its size.
std::span<const std::byte> split_attachment(const packet_header& header,
                                            std::span<const std::byte>& body) noexcept {
  std::size_t size = 0;
  if (header.has(packet_flag::offer)) size = std::min(body.size(), remote_slice::wire_size);
  if (header.has(packet_flag::release) || header.has(packet_flag::progress)) size = body.size();
  return std::exchange(body, body.first(body.size() - size)).last(size);
}

}  // namespace

packet_inbox::packet_inbox(const protocol_port& port, credit_ledger& credits, packet_memory& memory,
                           packet_outbox& outbox, packet_observer& observer) noexcept
    : port_(port), credits_(credits), memory_(memory), outbox_(outbox), observer_(observer) {
  for (slot& each : slots_) each.request.emplace(callback<>::to<&packet_inbox::on_received>(this));
}

void packet_inbox::open(const channel_greeting& agreed, packet_consumer& consumer) noexcept {
  consumer_ = &consumer;
  header_layout_ = packet_header::layout::of(agreed);
  takes_records_ = !agreed.has(channel_feature::lane);
  buffers_ = memory_.base();
  for (slot& each : slots_) emptied_.push_back(each);
  packet_header unsent;
  post_emptied(unsent);
  port_.ring_doorbells();
}

void packet_inbox::post_emptied(packet_header& header) noexcept {
  header.posted = buffers_->size();
  while (!emptied_.empty()) {
    slot& free = emptied_.pop_front();
    if (free.buffers != buffers_) [[unlikely]] {
      free.buffers = buffers_;
      const registered_slice memory =
          buffers_->for_receive(static_cast<std::size_t>(&free - slots_.data()));
      free.start = memory.bytes().data();
      port_.attach(*free.request, memory);
    }
    if (port_.post_receive(*free.request)) posted_.push_back(free);
  }
}

// The fast path, for a packet that has records and no flags. `take_any` handles all other packets.
void packet_inbox::on_received() noexcept {
  slot& full = posted_.pop_front();
  const work_completion completion = full.request->completion();
  if (!is_running_ || full.request->failed() || completion.opcode() != opcode::recv ||
      completion.byte_length() <= packet_header::wire_size) [[unlikely]] {
    return take_any(full);
  }
  const std::span packet{full.start, completion.byte_length()};
  const std::span<const std::byte> records = packet.subspan(packet_header::wire_size);
  if (!packet_header::says_only(packet.first<packet_header::wire_size>(), buffers_->size()) ||
      !credits_.admit(packet_class::data, {})) {
    return take_any(full);
  }
  ++packets_received_;
  record_bytes_ += records.size();
  if (held_packets_ == 0 && consumer_->try_consume(records)) return recycle_data(full);
  hold(full, records);
  consumer_->resume();
}

void packet_inbox::take_any(slot& full) noexcept {
  if (shut_ || full.request->failed()) return;
  const work_completion completion = full.request->completion();
  if (completion.opcode() != opcode::recv || completion.byte_length() < packet_header::wire_size) {
    return observer_.on_violation("the peer sent something that is no packet");
  }
  const std::span packet{full.start, completion.byte_length()};
  const packet_header header =
      packet_header::decode(packet.first<packet_header::wire_size>(), header_layout_);
  std::span<const std::byte> records = packet.subspan(packet_header::wire_size);
  const std::span<const std::byte> attachment = split_attachment(header, records);
  if (header.has(packet_flag::offer) && records.empty()) {
    return observer_.on_violation("the peer made an offer of nothing");
  }
  if (!records.empty() && !takes_records_) {
    return observer_.on_violation("the peer sent records beside the lane");
  }
  if (!credits_.admit(records.empty() ? packet_class::control : packet_class::data, header)) {
    return observer_.on_violation("the peer did not keep to its credits");
  }

  if (packets_received_++ == 0) {
    is_running_ = takes_records_ && !on_each_packet_;
    observer_.on_first_packet();
  }
  if (on_each_packet_) (*on_each_packet_)();
  record_bytes_ += records.size();
  if (header.wanted != buffers_->size()) resize(header.wanted);
  outbox_.on_credits(header);
  // The observer may send a packet, which reposts this slot, possibly with a different buffer. This
  // reference keeps the memory of `attachment` alive.
  const counted_ptr<packet_buffers> keeps_attachment = full.buffers;
  records.empty() ? emptied_.push_back(full) : hold(full, records);
  if (header.flags != 0) observer_.on_flags(header, attachment);
  if (!records.empty()) consumer_->resume();
  outbox_.reconsider();
  outbox_.retry_refused();
}

void packet_inbox::hold(slot& full, std::span<const std::byte> records) noexcept {
  full.records = records;
  backlog_.push_back(full);
  ++held_packets_;
  // This packet may have used the peer's last credit.
  outbox_.reconsider();
}

inline void packet_inbox::recycle_data(slot& emptied) noexcept {
  emptied_.push_back(emptied);
  credits_.on_data_packet_released();
  outbox_.reconsider();
}

void packet_inbox::resize(size_class wanted) noexcept {
  wanted = std::min(wanted, memory_.largest_size());
  if (wanted > buffers_->size() && takes_records_ && observer_.is_receiving()) {
    growth_.request(wanted);
  } else if (wanted == 0 && now() >= next_shrink_) {
    buffers_ = memory_.base();
    // Limits the rate of shrinking. Otherwise a peer could keep this process busy registering
    // memory.
    next_shrink_ = now() + std::chrono::milliseconds{500};
  }
}

void packet_inbox::on_grown(const counted_ptr<packet_buffers>& larger) noexcept {
  note_rare_state("receives grown");
  buffers_ = larger;
}

void packet_inbox::release() noexcept {
  --held_packets_;
  recycle_data(backlog_.pop_front());
}

std::size_t packet_inbox::held_bytes() noexcept {
  std::size_t sum = 0;
  for (const slot& each : backlog_) sum += each.records.size();
  return sum;
}

}  // namespace adverb::detail
