#pragma once

#include <infiniband/verbs.h>

#include <concepts>
#include <cstdint>

namespace adverb {

/// What a region allows beyond local use, which every region allows.
enum class access : std::uint8_t {
  local = 0,
  read_target = 1U << 0U,  ///< Our READs and atomics may land in it. iWARP needs to know.
  remote_read = 1U << 1U,
  remote_write = 1U << 2U,
  remote_atomic = 1U << 3U,
  /// The NIC may reorder its writes to it, which is faster on some hosts. A completion still means
  /// that the data is there, but of two WRITEs to one place either may win.
  relaxed_ordering = 1U << 4U,
  /// Says of a borrowed region that it has `IBV_ACCESS_MW_BIND`. adverb's own need not be told.
  window_bind = 1U << 5U,
};

enum class send_flags : std::uint8_t {
  none = 0,
  /// Starts only once the earlier READs and atomics of the connection have finished, and reads
  /// its payload only then.
  fence = IBV_SEND_FENCE,
  /// Has the device report this request even where a later report would do.
  signalled = IBV_SEND_SIGNALED,
  /// Wakes a peer that waits only for solicited messages. adverb itself wakes for all.
  solicited = IBV_SEND_SOLICITED,
  /// Demands the copy into the request that small payloads in registered slices get anyway.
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

/// Whether `flags` has every flag of `wanted`.
template <detail::flag_set Flags>
constexpr bool has(Flags flags, Flags wanted) noexcept {
  return (flags & wanted) == wanted;
}

}  // namespace adverb
