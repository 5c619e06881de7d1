#include "wire.hpp"

#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/internal/wire_version.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::array magic{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}};
constexpr std::uint8_t wire_version = 1;
constexpr std::size_t private_data_offset = 12;

static_assert(private_data_offset + max_accept_private_data == greeting_bytes{}.size());

}  // namespace

bool could_be_greeting(std::span<const std::byte> start) noexcept {
  const std::size_t known = std::min(start.size(), magic.size());
  return std::ranges::equal(start.first(known), std::span{magic}.first(known));
}

greeting_bytes blank_greeting(greeting_kind kind) noexcept {
  greeting_bytes wire{};
  std::ranges::copy(magic, wire.begin());
  put<3>(wire, wire_version);
  put<4>(wire, static_cast<std::uint8_t>(kind));
  return wire;
}

greeting_bytes rejection_greeting(std::span<const std::byte> private_data) noexcept {
  greeting_bytes wire = blank_greeting(greeting_kind::reject);
  std::ranges::copy(private_data, wire.begin() + private_data_offset);
  return wire;
}

greeting_bytes shortage_greeting(resource lacking) noexcept {
  return rejection_greeting(notice_of(lacking));
}

result<greeting_kind> kind_of(const greeting_bytes& wire) {
  if (!could_be_greeting(wire)) {
    return error{errc::protocol_violation}.with_cause("the peer does not speak adverb");
  }
  const result<void> known = check_version("the wire format", wire[3], wire_version);
  if (!known) return known.error();
  return static_cast<greeting_kind>(wire[4]);
}

namespace builtin {

greeting_bytes greeting::encode() const noexcept {
  greeting_bytes wire = blank_greeting(kind);
  put<5>(wire, rnr_retry);
  put<6>(wire, outgoing_reads);
  put<7>(wire, incoming_reads);
  put<8>(wire, queue_pair_number);
  std::ranges::copy(private_data, wire.begin() + private_data_offset);
  return wire;
}

result<greeting> greeting::decode(const greeting_bytes& wire) {
  const result<greeting_kind> kind = kind_of(wire);
  if (!kind) return kind.error();
  const std::span fields{wire};
  greeting decoded{.kind = *kind};
  get<5>(fields, decoded.rnr_retry);
  get<6>(fields, decoded.outgoing_reads);
  get<7>(fields, decoded.incoming_reads);
  get<8>(fields, decoded.queue_pair_number);

  std::size_t private_size = 0;
  switch (decoded.kind) {
    case greeting_kind::connect: private_size = max_connect_private_data; break;
    case greeting_kind::accept: private_size = max_accept_private_data; break;
    case greeting_kind::reject: private_size = max_reject_private_data; break;
    default: break;
  }
  const bool usable = decoded.rnr_retry <= rnr_retry_forever && decoded.incoming_reads > 0;
  if (private_size == 0 || (decoded.kind != greeting_kind::reject && !usable)) {
    return error{errc::protocol_violation}.with_cause("the peer's greeting is malformed");
  }
  const auto data = fields.subspan(private_data_offset, private_size);
  decoded.private_data.assign(data.begin(), data.end());
  return decoded;
}

}  // namespace builtin
}  // namespace adverb::detail
