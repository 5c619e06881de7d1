#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/internal/gid.hpp>
#include <adverb/verbs/queue_pair_address.hpp>

#include <arpa/inet.h>

#include <bit>
#include <cstring>

namespace adverb {

std::string to_string(const rdma_gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (detail::is_ipv4(gid)) return ::inet_ntop(AF_INET, &gid.bytes[12], text.data(), text.size());
  return ::inet_ntop(AF_INET6, gid.bytes.data(), text.data(), text.size());
}

std::array<std::byte, queue_pair_address::wire_size> queue_pair_address::encode() const noexcept {
  std::array<std::byte, wire_size> wire{};
  std::memcpy(wire.data(), gid.bytes.data(), gid.bytes.size());
  detail::put<16>(wire, number);
  detail::put<20>(wire, psn);
  detail::put<24>(wire, lid);
  detail::put<26>(wire, mtu_bytes);
  detail::put<28>(wire, incoming_reads);
  detail::put<29>(wire, rnr_retry);
  detail::put<30>(wire, static_cast<std::uint8_t>(needs_grh));
  return wire;
}

result<queue_pair_address> queue_pair_address::decode(std::span<const std::byte> wire) {
  constexpr literal operation = "decode a queue pair's address";
  if (wire.size() != wire_size) {
    return error{errc::length_mismatch, operation}.with_cause("it has {} bytes, not {}",
                                                              wire.size(), wire_size);
  }
  const auto fields = wire.first<wire_size>();
  queue_pair_address decoded{.needs_grh = (fields[30] & std::byte{1}) != std::byte{}};
  std::memcpy(decoded.gid.bytes.data(), fields.data(), decoded.gid.bytes.size());
  detail::get<16>(fields, decoded.number);
  detail::get<20>(fields, decoded.psn);
  detail::get<24>(fields, decoded.lid);
  detail::get<26>(fields, decoded.mtu_bytes);
  detail::get<28>(fields, decoded.incoming_reads);
  detail::get<29>(fields, decoded.rnr_retry);
  const result<void> valid = detail::check_ranges(decoded);
  if (!valid) return valid.error().with_operation(operation);
  return decoded;
}

result<void> detail::check_ranges(const queue_pair_address& address) {
  const error invalid{errc::invalid_address};
  if (address.number >= 1U << 24U || address.psn >= 1U << 24U) {
    return invalid.with_cause("the number and the PSN may have 24 bits");
  }
  if (!std::has_single_bit(address.mtu_bytes) || address.mtu_bytes < 256 ||
      address.mtu_bytes > 4096) {
    return invalid.with_cause("the MTU is {}, and must be 256, 512, 1024, 2048 or 4096",
                              address.mtu_bytes);
  }
  if (address.rnr_retry > rnr_retry_forever) {
    return invalid.with_cause("rnr_retry must be from 0 to 7");
  }
  return {};
}

}  // namespace adverb
