#include "packet_inbox.hpp"

#include <algorithm>
#include <chrono>

namespace adverb::detail {
namespace {

/// Takes what the header's flags call for off the end of `body`.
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

void packet_inbox::open(const channel_greeting& agreed) noexcept {
  header_layout_ = packet_header::layout::of(agreed);
  takes_records_ = !agreed.has(channel_feature::lane);
  buffers_ = memory_.base();
  for (slot& each : slots_) post(each);
}

inline void packet_inbox::post(slot& free) noexcept {
  if (free.buffers != buffers_) [[unlikely]] {
    free.buffers = buffers_;
    free.memory = buffers_->for_receive(static_cast<std::size_t>(&free - slots_.data()));
  }
  if (!shut_ && port_.post_receive(*free.request, free.memory)) posted_.push_back(free);
}

void packet_inbox::recycle(slot& emptied, packet_class kind) noexcept {
  post(emptied);
  credits_.on_receive_posted(kind, buffers_->size());
  outbox_.reconsider();
}

void packet_inbox::on_received() noexcept {
  slot& full = posted_.pop_front();
  if (shut_ || full.request->failed()) return;
  const work_completion completion = full.request->completion();
  if (completion.opcode() != opcode::recv || completion.byte_length() < packet_header::wire_size) {
    return observer_.on_violation("the peer sent something that is no packet");
  }
  const std::span<const std::byte> packet = full.memory.bytes().first(completion.byte_length());
  const packet_header header =
      packet_header::decode(packet.first<packet_header::wire_size>(), header_layout_);
  std::span<const std::byte> records = packet.subspan(packet_header::wire_size);
  std::span<const std::byte> attachment;
  if (header.flags != 0) [[unlikely]] {
    attachment = split_attachment(header, records);
    if (header.has(packet_flag::offer) && records.empty()) {
      return observer_.on_violation("the peer made an offer of nothing");
    }
  }

  const packet_class kind = records.empty() ? packet_class::control : packet_class::data;
  if (!credits_.admit(kind, header)) {
    return observer_.on_violation("the peer did not keep to its credits");
  }
  ++packets_received_;
  if (header.wanted != buffers_->size()) resize(header.wanted);
  if (kind == packet_class::data) {
    if (!takes_records_) return observer_.on_violation("the peer sent records beside the lane");
    full.records = records;
    record_bytes_ += records.size();
    backlog_.push_back(full);
    ++held_packets_;
  }
  // The attachment lies in the buffer, which may go when its slot is posted again.
  const counted_ptr<packet_buffers> keep_buffer = full.buffers;
  if (kind == packet_class::control) recycle(full, kind);
  outbox_.on_credits(header);
  if (header.flags != 0) observer_.on_flags(header, attachment);
  observer_.on_packet();
  outbox_.retry_refused();
}

void packet_inbox::resize(size_class wanted) noexcept {
  wanted = std::min(wanted, memory_.largest_size());
  if (wanted > buffers_->size() && takes_records_ && observer_.is_receiving()) {
    if (auto larger = memory_.try_allocate(wanted, data_packets + control_packets)) buffers_ = std::move(*larger);
  } else if (wanted == 0 && now() >= next_shrink_) {
    buffers_ = memory_.base();
    // Or a peer could keep this reactor busy registering.
    next_shrink_ = now() + std::chrono::milliseconds{500};
  }
}

void packet_inbox::release() noexcept {
  --held_packets_;
  recycle(backlog_.pop_front(), packet_class::data);
}

std::size_t packet_inbox::held_bytes() noexcept {
  std::size_t sum = 0;
  for (const slot& each : backlog_) sum += each.records.size();
  return sum;
}

}  // namespace adverb::detail
