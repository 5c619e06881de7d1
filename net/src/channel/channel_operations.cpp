#include <adverb/net/detail/channel_operations.hpp>

#include <algorithm>
#include <cstring>

#include "channel_state.hpp"

namespace adverb::detail {
namespace {

result<remote_slice> describe_for_reading(const queue_pair& connection,
                                          const registered_slice& memory) noexcept {
  if (has(origin_of(memory).region->allowed, access::remote_read))
    return connection.describe(memory);
  if (memory.cpu_accessible()) return error{errc::local_access};
  return error{errc::local_access}
      .with_cause("the CPU can't touch the memory, and the peer may not READ it")
      .with_remedy("register it with access::remote_read");
}

}  // namespace

void outgoing_bytes::move_to(std::byte* into, std::size_t count) noexcept {
  size_ -= count;
  while (count > 0) {
    while (current_.empty()) {
      current_ = later_.front();
      later_ = later_.subspan(1);
    }
    const std::size_t length = std::min(count, current_.size());
    std::memcpy(into, current_.data(), length);
    current_ = current_.subspan(length);
    into += length;
    count -= length;
  }
}

bool try_send(const counted_ptr<channel_state>& owner, std::span<const std::byte> bytes) noexcept {
  return owner->writer().try_send(bytes);
}

bool try_send(const counted_ptr<channel_state>& owner, outgoing_bytes::gather_list parts) noexcept {
  return owner->writer().try_send(parts);
}

pending_send& message_send::make_pending() noexcept {
  pending_send& send = pending_.emplace(
      owner_, parts_.empty() ? outgoing_bytes{memory_.bytes()} : outgoing_bytes{parts_});
  // Below this, copying costs less than the two more round trips.
  constexpr std::uint64_t smallest_offer = 128U << 10U;
  send.region = origin_of(memory_).region;
  send.may_copy = memory_.cpu_accessible() || memory_.size() == 0;
  if (send.region == nullptr || (send.may_copy && memory_.size() < smallest_offer)) return send;
  const result<remote_slice> offer = describe_for_reading(owner_->connection(), memory_);
  if (offer) {
    send.offer = *offer;
  } else if (!send.may_copy) {
    send.failure =
        offer.error().with_operation("send to").with_peer(owner_->connection().peer_address());
  }
  return send;
}

bool pending_send::start(bool stopped) noexcept { return owner_->writer().start(*this, stopped); }
void pending_send::on_stop() noexcept { owner_->writer().stop(*this); }

void pending_send::report(const wait_report& above) const {
  report_as({"send to", &owner_->connection().peer_address()}, above);
}

bool pending_receive::start(bool stopped) noexcept {
  return owner_->reader().start(*this, stopped);
}

void pending_receive::report(const wait_report& above) const {
  report_as({"receive from", &owner_->connection().peer_address()}, above);
}

void pending_receive::on_stop() noexcept { owner_->reader().stop(*this); }

}  // namespace adverb::detail
