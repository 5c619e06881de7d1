#include "packet_inbox.hpp"

#include <cstring>

namespace adverb::detail {

packet_inbox::packet_inbox(const protocol_port& port, credit_ledger& credits, buffer_pool& buffers,
                           packet_outbox& outbox, packet_observer& observer) noexcept
    : port_(port), credits_(credits), buffers_(buffers), outbox_(outbox), observer_(observer) {
  for (slot& each : slots_) {
    each.buffer = buffers.try_acquire();
    each.request.emplace(callback<>::to<&packet_inbox::on_received>(this));
    post(each);
  }
}

void packet_inbox::post(slot& free) noexcept {
  if (!shut_ && port_.post_receive(*free.request, *free.buffer)) posted_.push_back(free);
}

void packet_inbox::on_received() noexcept {
  slot& full = posted_.pop_front();
  if (shut_ || full.request->failed()) return;
  const work_completion completion = full.request->completion();
  if (completion.opcode() != opcode::recv || completion.byte_length() < packet_header::wire_size) {
    return observer_.on_violation("the peer sent something that is no packet");
  }
  const std::span<std::byte> packet = full.buffer->bytes().first(completion.byte_length());
  const packet_header header = packet_header::decode(packet.first<packet_header::wire_size>());
  full.unread = packet.subspan(packet_header::wire_size);

  std::optional<remote_slice> offer;
  if (header.has(packet_flag::offer)) [[unlikely]] {
    if (full.unread.size() <= remote_slice::wire_size) {
      return observer_.on_violation("the peer made an offer of nothing");
    }
    // One that wraps around becomes empty, and so matches no message.
    offer = remote_slice::decode(full.unread.last(remote_slice::wire_size)).value_or({});
    full.unread = full.unread.first(full.unread.size() - remote_slice::wire_size);
  }

  if (header.has(packet_flag::release)) [[unlikely]] {
    observer_.on_release(std::exchange(full.unread, {}));
  }
  const packet_class kind = full.unread.empty() ? packet_class::control : packet_class::data;
  if (!credits_.admit(kind, header)) {
    return observer_.on_violation("the peer did not keep to its credits");
  }
  if (kind == packet_class::data) {
    keep(full);
  } else {
    post(full);
  }
  outbox_.reconsider();
  observer_.on_packet(header, offer);
}

/// Appends a small packet to the last unread buffer, and returns its credit. Otherwise 13 tiny
/// messages would stall the sender.
void packet_inbox::keep(slot& full) noexcept {
  if (!backlog_.empty()) {
    slot& newest = backlog_.back();
    std::byte* const end = std::to_address(newest.unread.end());
    if (full.unread.size() <=
        static_cast<std::size_t>(std::to_address(newest.buffer->bytes().end()) - end)) {
      std::memcpy(end, full.unread.data(), full.unread.size());
      newest.unread = {newest.unread.data(), newest.unread.size() + full.unread.size()};
      return recycle(full);
    }
  }
  backlog_.push_back(full);
}

buffer_hold packet_inbox::try_lease() noexcept {
  if (!replacement_) replacement_ = buffers_.try_acquire();
  if (!replacement_) return {};
  return buffer_hold{origin_of(registered_slice{*backlog_.front().buffer}).cell};
}

void packet_inbox::finish_oldest() noexcept {
  slot& oldest = backlog_.pop_front();
  if (replacement_) oldest.buffer = std::exchange(replacement_, std::nullopt);
  recycle(oldest);
  outbox_.reconsider();
}

void packet_inbox::recycle(slot& emptied) noexcept {
  post(emptied);
  credits_.on_data_receive_posted();
}

void packet_inbox::discard_backlog() noexcept {
  while (!backlog_.empty()) consume(records().size());
}

}  // namespace adverb::detail
