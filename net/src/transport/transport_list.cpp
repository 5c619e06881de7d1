#include "transport_list.hpp"

#include <adverb/verbs/internal/byte_order.hpp>

#include <algorithm>
#include <cstring>

namespace adverb::detail {
namespace {

constexpr std::size_t name_offset = 12;
constexpr std::size_t name_room = 64;
constexpr std::size_t identity_offset = name_offset + name_room;

bool has_bit(std::byte flags, unsigned bit) noexcept {
  return (std::to_integer<unsigned>(flags >> bit) & 1U) != 0;
}

}  // namespace

greeting_bytes inquiry_greeting(bool asks_for_ports) noexcept {
  greeting_bytes wire = blank_greeting(greeting_kind::inquire);
  put<5>(wire, static_cast<std::uint8_t>(asks_for_ports));
  return wire;
}

bool asks_for_ports(const greeting_bytes& inquiry) noexcept { return has_bit(inquiry[5], 0); }

listed_port listed_port::decode(std::span<const std::byte, wire_size> wire) noexcept {
  // A later version's kind of GID must match none of ours, and still be a value of the type.
  const auto type = std::min(std::to_integer<unsigned>(wire[16]), IBV_GID_TYPE_ROCE_V2 + 1U);
  listed_port port{
      .type = static_cast<ibv_gid_type>(type),
      .subnet_bits = std::min<std::uint8_t>(std::to_integer<std::uint8_t>(wire[17]), 128),
      .physical_port = std::to_integer<std::uint8_t>(wire[18]),
      .is_addressed = has_bit(wire[19], 0)};
  std::memcpy(port.gid.bytes.data(), wire.data(), port.gid.bytes.size());
  return port;
}

std::vector<std::byte> transport_list::encode_with_ports() const {
  const greeting_bytes start = encode();
  std::vector<std::byte> wire{start.begin(), start.end()};
  for (const listed_port& port : ports) {
    std::array<std::byte, listed_port::wire_size> record{};
    std::memcpy(record.data(), port.gid.bytes.data(), port.gid.bytes.size());
    put<16>(record, static_cast<std::uint8_t>(port.type));
    put<17>(record, port.subnet_bits);
    put<18>(record, port.physical_port);
    put<19>(record, static_cast<std::uint8_t>(port.is_addressed));
    wire.insert(wire.end(), record.begin(), record.end());
  }
  return wire;
}

greeting_bytes transport_list::encode() const noexcept {
  greeting_bytes wire = blank_greeting(greeting_kind::transports);
  put<5>(wire, static_cast<std::uint8_t>(no_rdma));
  put<6>(wire, static_cast<std::uint8_t>(no_shm));
  put<7>(wire, static_cast<std::uint8_t>(ports.size()));
  put<8>(wire, rdma_port);
  put<10>(wire, static_cast<std::uint8_t>((no_tcp ? 1U : 0U) | (prefers_cm ? 2U : 0U) |
                                          (identity ? 4U : 0U) | (has_rdma_device ? 8U : 0U)));
  if (identity) std::ranges::copy(*identity, &wire[identity_offset]);
  std::ranges::copy(std::as_bytes(std::span{shm_name}), &wire[name_offset]);
  return wire;
}

result<transport_list> transport_list::decode(const greeting_bytes& wire) {
  const result<greeting_kind> kind = kind_of(wire);
  if (!kind) return kind.error();
  if (*kind == greeting_kind::reject) {
    return explain_rejection_data(std::span{wire}.subspan(name_offset, max_reject_private_data));
  }
  if (*kind != greeting_kind::transports) {
    return error{errc::protocol_violation}.with_cause("the peer is not a listener");
  }
  transport_list listed{static_cast<absence>(wire[5]), static_cast<absence>(wire[6])};
  get<8>(std::span{wire}, listed.rdma_port);
  listed.no_tcp = has_bit(wire[10], 0);
  listed.prefers_cm = has_bit(wire[10], 1);
  listed.has_rdma_device = has_bit(wire[10], 3);
  if (has_bit(wire[10], 2)) {
    std::copy_n(&wire[identity_offset], listener_identity{}.size(),
                listed.identity.emplace().begin());
  }
  listed.ports.resize(std::to_integer<std::size_t>(wire[7]));
  const std::string_view name{reinterpret_cast<const char*>(&wire[name_offset]), name_room};
  listed.shm_name = name.substr(0, name.find('\0'));
  // A listener on another host must not send us to a service that this host has under a plain name.
  if (listed.no_shm == absence::none &&
      (listed.shm_name.size() != 24 ||
       listed.shm_name.find_first_not_of("0123456789abcdef") != std::string::npos)) {
    listed.no_shm = absence::failed;
  }
  return listed;
}

std::string_view explain(absence why) noexcept {
  switch (why) {
    case absence::tcp_only: return "the listener is for tcp:// only";
    case absence::on_loopback: return "the listener is on loopback";
    case absence::no_device: return "the listener has no RDMA device at its address";
    case absence::not_allowed: return "the listener's settings do not allow it";
    default: return "the listener could not open it";
  }
}

}  // namespace adverb::detail
