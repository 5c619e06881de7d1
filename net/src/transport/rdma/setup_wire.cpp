#include "setup_wire.hpp"

#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/private_data.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::size_t setup_data_offset = 12;
constexpr std::size_t setup_address_offset = greeting_bytes{}.size();

}  // namespace

setup_message::bytes setup_message::encode() const noexcept {
  bytes wire{};
  std::ranges::copy(blank_greeting(static_cast<greeting_kind>(kind)), wire.begin());
  put<5>(wire, port);
  put<6>(wire, static_cast<std::uint8_t>(status));
  std::ranges::copy(private_data, wire.begin() + setup_data_offset);
  if (address.number != 0) std::ranges::copy(address.encode(), wire.begin() + setup_address_offset);
  return wire;
}

result<setup_message> setup_message::decode(const bytes& wire) {
  greeting_bytes start{};
  std::copy_n(wire.begin(), start.size(), start.begin());
  const result<greeting_kind> kind = kind_of(start);
  if (!kind) return kind.error();
  setup_message decoded{static_cast<setup_kind>(*kind), std::to_integer<std::uint8_t>(wire[5]),
                        static_cast<probe_status>(wire[6])};
  const auto take_data = [&](std::size_t size) {
    decoded.private_data = std::span{wire}.subspan(setup_data_offset, size);
  };
  const error violation{errc::protocol_violation};
  switch (decoded.kind) {
    case setup_kind::connect: take_data(max_connect_private_data); break;
    case setup_kind::accept: take_data(max_accept_private_data); break;
    case setup_kind::reject: take_data(max_reject_private_data); return decoded;
    case setup_kind::probe: break;
    case setup_kind::probe_answer:
      if (decoded.status != probe_status::ready) return decoded;
      break;
    case setup_kind::ready: return decoded;
    default: return violation.with_cause("the peer sent a message of an unknown kind");
  }
  const auto address = queue_pair_address::decode(std::span{wire}.subspan(setup_address_offset));
  // Queue pairs 0 and 1 are the fabric's own.
  if (!address || address->number < 2) {
    return violation.with_cause("the peer's queue pair has an impossible address");
  }
  decoded.address = *address;
  return decoded;
}

result<std::optional<setup_message>> setup_reader::read(byte_link& link) {
  while (size_ < wire_.size()) {
    iovec rest{&wire_[size_], wire_.size() - size_};
    const result<std::size_t> count = link.read({&rest, 1});
    if (!count) return count.error();
    if (*count == 0) return std::nullopt;
    size_ += *count;
  }
  size_ = 0;
  const result<setup_message> message = setup_message::decode(wire_);
  if (!message) return message.error();
  return *message;
}

result<void> write_whole(byte_link& link, std::span<const std::byte> wire) {
  iovec vector{const_cast<std::byte*>(wire.data()), wire.size()};
  const result<std::size_t> count = link.write({&vector, 1});
  if (!count) return count.error();
  if (*count < wire.size()) return error{errc::disconnected}.with_cause("the peer does not read");
  return {};
}

}  // namespace adverb::detail
