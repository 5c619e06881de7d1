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

/// The 16 bytes of an `ibv_gid`. On RoCE they are an IPv6 address, or an IPv4 one mapped into that.
struct rdma_gid {
  bool operator==(const rdma_gid&) const = default;

  std::array<std::uint8_t, 16> bytes{};
};

/// As an IP address, such as "10.0.0.1" or "fe80::1".
[[nodiscard]] std::string to_string(const rdma_gid& gid);

/// What a queue pair's peer must know in order to connect to it. `queue_pair::address` gives it.
/// For a peer that is a plain verbs program, fill in what that tells you.
struct queue_pair_address {
  static constexpr std::size_t wire_size = 32;

  /// Errors: length_mismatch, unless `wire` has `wire_size` bytes; invalid_address.
  static result<queue_pair_address> decode(std::span<const std::byte> wire);
  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept;

  bool operator==(const queue_pair_address&) const = default;

  rdma_gid gid{};                  ///< InfiniBand can do without, within one subnet.
  std::uint16_t lid = 0;           ///< 0 on RoCE.
  std::uint32_t number = 0;        ///< The QPN, of 24 bits.
  std::uint32_t psn = 0;           ///< The sequence number of its first packet, of 24 bits.
  std::uint16_t mtu_bytes = 1024;  ///< 256, 512, 1024, 2048 or 4096. The smaller end's is used.
  /// These two are as in its `queue_pair_options`.
  std::uint8_t incoming_reads = 1;
  std::uint8_t rnr_retry = rnr_retry_forever;
  /// On InfiniBand: its port takes only packets with a global route header, as SR-IOV ones may.
  bool needs_grh = false;
};

namespace detail {
/// Errors: invalid_address, for a field outside its range.
result<void> check_ranges(const queue_pair_address& address);
}  // namespace detail

}  // namespace adverb

template <>
struct fmt::formatter<adverb::rdma_gid> : adverb::detail::text_formatter {};
