#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace adverb {

/// The 16 bytes of an `ibv_gid`. On RoCE they are an IPv6 address or an IPv4-mapped IPv6 address.
struct rdma_gid {
  bool operator==(const rdma_gid&) const = default;

  std::array<std::uint8_t, 16> bytes{};
};

/// Formats the GID as an IP address, such as "10.0.0.1" or "fe80::1".
[[nodiscard]] std::string to_string(const rdma_gid& gid);

/// The information that a peer needs to connect to a queue pair, as returned by
/// `queue_pair::address`. To connect to a plain verbs program, fill in the fields with the values
/// that the program sends you.
struct queue_pair_address {
  static constexpr std::size_t wire_size = 32;

  /// Parses the output of `encode`.
  /// Errors: length_mismatch, if `wire` is not `wire_size` bytes long; invalid_address.
  static result<queue_pair_address> decode(std::span<const std::byte> wire);
  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept;

  bool operator==(const queue_pair_address&) const = default;

  rdma_gid gid{};            ///< Optional within one InfiniBand subnet.
  std::uint16_t lid = 0;     ///< 0 on RoCE.
  std::uint32_t number = 0;  ///< The 24-bit QPN.
  std::uint32_t psn = 0;     ///< The 24-bit sequence number of the first packet sent.
  /// The MTU: 256, 512, 1024, 2048 or 4096. The connection uses the smaller of the two ends' MTUs.
  std::uint16_t mtu_bytes = 1024;
  /// `incoming_reads` and `rnr_retry` are the values in the queue pair's `queue_pair_options`.
  std::uint8_t incoming_reads = 1;
  std::uint8_t rnr_retry = rnr_retry_forever;
  /// True if the InfiniBand port accepts only packets with a global route header (GRH), as an
  /// SR-IOV port may.
  bool needs_grh = false;
};

namespace detail {
/// Errors: invalid_address, if a field is out of range.
result<void> check_ranges(const queue_pair_address& address);
}  // namespace detail

}  // namespace adverb

template <>
struct fmt::formatter<adverb::rdma_gid> : adverb::detail::text_formatter {};
