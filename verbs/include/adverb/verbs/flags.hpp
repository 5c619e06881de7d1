#pragma once

#include <infiniband/verbs.h>

#include <concepts>
#include <cstdint>

namespace adverb {

/// The access rights of a region, in addition to local access, which every region allows.
enum class access : std::uint8_t {
  local = 0,
  /// The region may receive the results of local READs and atomics. iWARP needs this to be declared
  /// at registration.
  read_target = 1U << 0U,
  remote_read = 1U << 1U,
  remote_write = 1U << 2U,
  remote_atomic = 1U << 3U,
  /// The NIC may reorder its writes to the region, which is faster on some hosts. A completion
  /// still means that the data has arrived, but two WRITEs to the same address may be applied in
  /// either order.
  relaxed_ordering = 1U << 4U,
  /// Declares that a borrowed MR was registered with `IBV_ACCESS_MW_BIND`. Regions that adverb
  /// registers do not need this flag.
  window_bind = 1U << 5U,
};

enum class send_flags : std::uint8_t {
  none = 0,
  /// The work request starts only after the connection's earlier READs and atomics have completed.
  /// Its payload is not read until then.
  fence = IBV_SEND_FENCE,
  /// Requests a CQE for this work request, even if the CQE of a later one would be enough.
  signalled = IBV_SEND_SIGNALED,
  /// Wakes a peer that waits only for solicited messages. An adverb peer wakes for every message.
  solicited = IBV_SEND_SOLICITED,
  /// Requires the payload to be sent inline, that is, copied into the work request. Small payloads
  /// in registered slices are sent inline even without this flag.
  inline_data = IBV_SEND_INLINE,
};

enum class completion_flags : std::uint8_t {
  none = 0,
  global_route_header = IBV_WC_GRH,
  with_immediate = IBV_WC_WITH_IMM,
  ip_checksum_ok = IBV_WC_IP_CSUM_OK,
  with_invalidate = IBV_WC_WITH_INV,
};

namespace detail {
template <class T>
concept flag_set =
    std::same_as<T, access> || std::same_as<T, send_flags> || std::same_as<T, completion_flags>;
}

template <detail::flag_set Flags>
constexpr Flags operator|(Flags left, Flags right) noexcept {
  return static_cast<Flags>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
}

template <detail::flag_set Flags>
constexpr Flags operator&(Flags left, Flags right) noexcept {
  return static_cast<Flags>(static_cast<unsigned>(left) & static_cast<unsigned>(right));
}

/// Returns true if every flag in `wanted` is set in `flags`.
template <detail::flag_set Flags>
constexpr bool has(Flags flags, Flags wanted) noexcept {
  return (flags & wanted) == wanted;
}

}  // namespace adverb
