#include "transfer_wire.hpp"

#include <unistd.h>

#include "wire_fields.hpp"

namespace adverb::detail::transfers {
namespace {

constexpr std::string_view greeting_magic = "ADVX";
constexpr std::string_view ticket_magic = "ADVx";
constexpr std::uint16_t protocol_version = 1;
/// None is defined. An end ignores the bits that it does not know, and bytes after the last field.
constexpr std::uint16_t no_features = 0;

error malformed(std::string_view what) {
  return error{errc::protocol_violation}.with_cause("the peer sent a malformed {}", what);
}

result<void> take_preamble(field_reader& take) {
  if (take.text(greeting_magic.size()) != greeting_magic) {
    return error{errc::protocol_violation}.with_cause(
        "the peer does not speak the transfer engine's protocol");
  }
  std::uint16_t version = 0;
  std::uint16_t features = 0;
  take(version, features);
  if (!take.good() || version == protocol_version) return {};
  return error{errc::unsupported}.with_cause("the peer's transfer engine has version {}, not {}",
                                             version, protocol_version);
}

}  // namespace

random_id draw_random_id() noexcept {
  random_id drawn{};
  expects(::getentropy(drawn.data(), drawn.size()) == 0, "the kernel must supply random numbers");
  return drawn;
}

result<hello> hello::decode(std::span<const std::byte> wire) {
  field_reader take{wire};
  if (const result<void> known = take_preamble(take); !known) return known.error();
  hello taken;
  take(taken.initiator);
  if (!take.good()) return malformed("hello");
  return taken;
}

wire_bytes hello::encode() const {
  wire_bytes wire;
  field_writer{wire}(greeting_magic, protocol_version, no_features, initiator);
  return wire;
}

std::optional<rail_ticket> rail_ticket::decode(std::span<const std::byte> wire) noexcept {
  field_reader take{wire};
  if (take.text(ticket_magic.size()) != ticket_magic) return std::nullopt;
  rail_ticket taken;
  take(taken.rail, taken.proof);
  return take.good() ? std::optional{taken} : std::nullopt;
}

wire_bytes rail_ticket::encode() const {
  wire_bytes wire;
  field_writer{wire}(ticket_magic, rail, proof);
  return wire;
}

result<welcome> welcome::decode(std::span<const std::byte> wire) {
  field_reader take{wire};
  if (const result<void> known = take_preamble(take); !known) return known.error();
  welcome taken;
  std::uint8_t count = 0;
  take(taken.run, taken.session, taken.ticket.rail, taken.ticket.proof, taken.has_had_requests,
       taken.reached, count);
  if (count > max_addresses || taken.reached >= count) return malformed("welcome");
  while (taken.addresses.size() < count) {
    std::uint8_t size = 0;
    take(size);
    taken.addresses.emplace_back(take.text(size));
  }
  if (!take.good()) return malformed("welcome");
  return taken;
}

wire_bytes welcome::encode() const {
  wire_bytes wire;
  field_writer add{wire};
  add(greeting_magic, protocol_version, no_features, run, session, ticket.rail, ticket.proof,
      has_had_requests, reached, static_cast<std::uint8_t>(addresses.size()));
  for (const std::string_view each : addresses) add(static_cast<std::uint8_t>(each.size()), each);
  return wire;
}

result<request> request::decode(std::span<const std::byte> wire) {
  field_reader take{wire};
  request taken;
  std::uint16_t text_size = 0;
  take(taken.kind, taken.serial, taken.oldest_unanswered, taken.run, taken.segment, taken.lease,
       taken.write, taken.rail, text_size);
  taken.text = take.text(text_size);
  if (!take.good() || taken.kind < request_kind::open || taken.kind > request_kind::fence ||
      taken.oldest_unanswered > taken.serial) {
    return malformed("request");
  }
  return taken;
}

void request::encode_into(wire_bytes& wire) const {
  wire.clear();
  field_writer{wire}(kind, serial, oldest_unanswered, run, segment, lease, write, rail,
                     static_cast<std::uint16_t>(text.size()), text);
}

result<reply> reply::decode(std::span<const std::byte> wire) {
  field_reader take{wire};
  reply taken;
  std::uint16_t count = 0;
  take(taken.serial, taken.status, taken.allowed, taken.cpu_accessible, taken.run, taken.segment,
       taken.address, taken.size, taken.file.process, taken.file.descriptor, count);
  if (count > max_rails) return malformed("reply");
  taken.keys.resize(count);
  for (rail_key& each : taken.keys) {
    bool reaches = false;
    std::uint32_t key = 0;
    take(each.rail, reaches, key);
    if (reaches) each.key = key;
  }
  if (!take.good() || taken.status > reply_status::too_many_notes ||
      taken.size > UINT64_MAX - taken.address) {
    return malformed("reply");
  }
  return taken;
}

wire_bytes reply::encode() const {
  wire_bytes wire;
  wire.reserve(64 + (16 * keys.size()));
  field_writer add{wire};
  add(serial, status, allowed, cpu_accessible, run, segment, address, size, file.process,
      file.descriptor, static_cast<std::uint16_t>(keys.size()));
  for (const rail_key& each : keys) add(each.rail, each.key.has_value(), each.key.value_or(0));
  return wire;
}

error explain(reply_status status) noexcept {
  switch (status) {
    case reply_status::not_found: return errc::not_found;
    case reply_status::withdrawn: return errc::withdrawn;
    case reply_status::lease_ended:
      return error{errc::lease_ended}.with_cause(
          "it has expired, was revoked or released, or the engine gave its writer up for lost");
    case reply_status::other_run:
      return error{errc::peer_restarted}
          .with_cause("the segment is of another run of the engine")
          .with_remedy("open it again");
    case reply_status::not_allowed:
      return error{errc::remote_access}.with_cause("the segment or the lease does not allow it");
    case reply_status::too_many_notes:
      return error{errc::out_of_resources}.with_cause("the engine has too many unread notes");
    default:
      return error{errc::disconnected}.with_cause("the engine had given this peer up for lost");
  }
}

}  // namespace adverb::detail::transfers
