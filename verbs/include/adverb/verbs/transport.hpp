#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>

#include <cstdint>
#include <string_view>

namespace adverb {

/// What carries a connection, best first.
enum class transport : std::uint8_t {
  rdma,  ///< InfiniBand, RoCE or iWARP, connected by rdma_cm.
  shm,   ///< The built-in device over shared memory, between processes of one user on one host.
  tcp,   ///< The built-in device over a TCP socket.
  sim,   ///< The built-in device inside a `simulation`.
};

/// The scheme of an address, such as "rdma".
[[nodiscard]] constexpr std::string_view to_string(transport way) noexcept {
  switch (way) {
    case transport::rdma: return "rdma";
    case transport::shm: return "shm";
    case transport::tcp: return "tcp";
    case transport::sim: return "sim";
  }
  return "unknown";
}

}  // namespace adverb

template <>
struct fmt::formatter<adverb::transport> : adverb::detail::text_formatter {};
