#pragma once

#include <adverb/verbs/flags.hpp>

#include <cstdint>
#include <vector>

namespace adverb::detail {

class domain_state;

inline constexpr access peer_writes = access::remote_write | access::remote_atomic;
inline constexpr access peer_rights = access::remote_read | peer_writes;

constexpr bool has_any(access flags, access wanted) noexcept {
  return (flags & wanted) != access::local;
}

/// What a connection needs to know about a region to use a slice of it: its lkeys, rkeys and access
/// rights.
struct region_keys {
  struct pair {
    std::uint32_t local;
    std::uint32_t remote;
  };

  /// Equal to `domain` if the memory is writable and the CPU can access it, and null otherwise. So
  /// one comparison checks both properties and the domain.
  const domain_state* ordinary_in = nullptr;
  std::vector<pair> by_device;  ///< In the order of the domain's devices.
  const domain_state* domain = nullptr;
  access allowed = access::local;
  bool cpu_accessible = true;
  bool writable = true;
};

}  // namespace adverb::detail
