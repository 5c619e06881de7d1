#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/builtin_endpoint.hpp>

#include <cstdint>
#include <string>

namespace adverb::detail {

/// Why a listener does not offer a transport.
enum class absence : std::uint8_t { none, tcp_only, on_loopback, no_device, failed };

/// What a listener answers over TCP to a peer that asks how else to reach it.
struct transport_offer {
  absence no_rdma = absence::tcp_only;
  absence no_shm = absence::tcp_only;
  /// Not the TCP port: with an iWARP device present, the two can't be the same.
  std::uint16_t rdma_port = 0;
  std::string shm_name;

  [[nodiscard]] greeting_bytes encode() const noexcept;
  /// Errors: protocol_violation, unsupported.
  static result<transport_offer> decode(const greeting_bytes& wire);
};

[[nodiscard]] std::string_view explain(absence why) noexcept;

}  // namespace adverb::detail
