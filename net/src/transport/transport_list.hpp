#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/queue_pair_address.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace adverb::detail {

/// Why a listener does not serve a transport.
enum class absence : std::uint8_t { none, tcp_only, on_loopback, no_device, failed, not_allowed };

/// A GID at which a listener can set a queue pair up over the TCP connection.
struct listed_port {
  static constexpr std::size_t wire_size = 20;
  static listed_port decode(std::span<const std::byte, wire_size> wire) noexcept;

  rdma_gid gid;
  ibv_gid_type type = IBV_GID_TYPE_IB;
  std::uint8_t subnet_bits = 128;
  std::uint8_t physical_port = 0;  ///< The GIDs of one port have the same.
  bool is_addressed = false;       ///< It is where the TCP connection's own IP address leads.
};

inline constexpr std::size_t most_listed_ports = 32;

/// A random number, by which a client knows the listener again at its rdma_cm port.
using listener_identity = std::array<std::byte, 16>;

/// The private data of a request that the listener rejects with its identity.
inline std::span<const std::byte> identity_question() noexcept {
  return std::as_bytes(std::span{std::string_view{"adv:identify"}});
}

/// The first bytes of a client with an address without a scheme.
[[nodiscard]] greeting_bytes inquiry_greeting(bool asks_for_ports) noexcept;
[[nodiscard]] bool asks_for_ports(const greeting_bytes& inquiry) noexcept;

/// What a listener answers over TCP to a peer that asks how else to reach it.
struct transport_list {
  absence no_rdma = absence::tcp_only;  ///< By rdma_cm.
  absence no_shm = absence::tcp_only;
  /// Not the TCP port: with an iWARP device present, the two can't be the same.
  std::uint16_t rdma_port = 0;
  std::string shm_name;
  bool no_tcp = false;
  /// The TCP connection's address leads to a device that is not among `ports`.
  bool prefers_cm = false;
  /// Even if it can list none of them just now.
  bool has_rdma_device = false;
  std::optional<listener_identity> identity = {};
  std::vector<listed_port> ports = {};

  /// The greeting has only the number of `ports`, and their bytes follow it.
  [[nodiscard]] greeting_bytes encode() const noexcept;
  [[nodiscard]] std::vector<std::byte> encode_with_ports() const;
  /// Leaves `ports` to be filled in. Errors: protocol_violation, unsupported.
  static result<transport_list> decode(const greeting_bytes& wire);
};

[[nodiscard]] std::string_view explain(absence why) noexcept;

}  // namespace adverb::detail
