#include <adverb/net/detail/channel_operations.hpp>

#include <algorithm>
#include <cstring>

#include "channel_state.hpp"

namespace adverb::detail {

void message_send::prepare_offer(registered_slice memory) {
  if (!has(origin_of(memory).region->allowed, access::remote_read)) return;
  if (const result<remote_slice> described = owner_->connection().describe(memory))
    offer = *described;
}

bool message_send::start(bool stopped) noexcept { return owner_->writer().start(*this, stopped); }
void message_send::on_stop() noexcept { owner_->writer().stop(*this); }

void message_send::report(const wait_report& above) const {
  report_as({"send to", &owner_->connection().peer_address()}, above);
}

[[gnu::noinline]] void message_send::gather_all(std::byte* into) const noexcept {
  for (const std::span<const std::byte> part : later_) into = std::copy_n(part.data(), part.size(), into);
}

void message_send::copy_next(std::byte* into, std::size_t count) noexcept {
  remaining -= count;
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

bool pending_receive::start(bool stopped) noexcept {
  return owner_->reader().start(*this, stopped);
}

void pending_receive::report(const wait_report& above) const {
  report_as({"receive from", &owner_->connection().peer_address()}, above);
}

void pending_receive::on_stop() noexcept { owner_->reader().stop(*this); }

}  // namespace adverb::detail
