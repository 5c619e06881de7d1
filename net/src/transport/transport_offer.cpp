#include "transport_offer.hpp"

#include <adverb/verbs/internal/byte_order.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::size_t name_offset = 12;
constexpr std::size_t name_room = 64;

}  // namespace

greeting_bytes transport_offer::encode() const noexcept {
  greeting_bytes wire = blank_greeting(greeting_kind::offer);
  put<5>(wire, static_cast<std::uint8_t>(no_rdma));
  put<6>(wire, static_cast<std::uint8_t>(no_shm));
  put<8>(wire, rdma_port);
  std::ranges::copy(std::as_bytes(std::span{shm_name}), &wire[name_offset]);
  return wire;
}

result<transport_offer> transport_offer::decode(const greeting_bytes& wire) {
  const result<greeting_kind> kind = kind_of(wire);
  if (!kind) return kind.error();
  if (*kind == greeting_kind::reject) {
    return explain_rejection_data(std::span{wire}.subspan(name_offset, max_reject_private_data));
  }
  if (*kind != greeting_kind::offer) {
    return error{errc::protocol_violation}.with_cause("the peer is not a listener");
  }
  transport_offer offer{static_cast<absence>(wire[5]), static_cast<absence>(wire[6])};
  get<8>(std::span{wire}, offer.rdma_port);
  const std::string_view name{reinterpret_cast<const char*>(&wire[name_offset]), name_room};
  offer.shm_name = name.substr(0, name.find('\0'));
  // A listener on another host must not send us to a service that this host has under a plain name.
  if (offer.no_shm == absence::none &&
      (offer.shm_name.size() != 24 ||
       offer.shm_name.find_first_not_of("0123456789abcdef") != std::string::npos)) {
    offer.no_shm = absence::failed;
  }
  return offer;
}

std::string_view explain(absence why) noexcept {
  switch (why) {
    case absence::tcp_only: return "the listener is for tcp:// only";
    case absence::on_loopback: return "the listener is on loopback";
    case absence::no_device: return "the listener has no RDMA device at its address";
    default: return "the listener could not open it";
  }
}

}  // namespace adverb::detail
