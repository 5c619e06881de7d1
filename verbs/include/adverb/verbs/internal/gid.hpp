#pragma once

#include <adverb/runtime/socket_address.hpp>
#include <adverb/verbs/queue_pair_address.hpp>

#include <algorithm>
#include <cstring>

namespace adverb::detail {

/// The GIDs whose first bits are those of one.
struct subnet {
  [[nodiscard]] constexpr bool contains(const rdma_gid& gid) const noexcept {
    for (unsigned bit = 0; bit < bits; ++bit) {
      if (((gid.bytes[bit / 8] ^ start.bytes[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
    }
    return true;
  }

  rdma_gid start;
  unsigned bits = 128;
};

inline constexpr subnet mapped_ipv4{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}}, 96};

inline bool is_ipv4(const rdma_gid& gid) noexcept { return mapped_ipv4.contains(gid); }

/// In fe80::/10 or 169.254.0.0/16, which no router forwards.
inline bool is_link_local(const rdma_gid& gid) noexcept {
  constexpr subnet of_ipv6{{{0xfe, 0x80}}, 10};
  constexpr subnet of_ipv4{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 169, 254}}, 112};
  return of_ipv6.contains(gid) || of_ipv4.contains(gid);
}

/// The one that RoCE makes of an IP address.
inline rdma_gid gid_of(const socket_address& ip) noexcept {
  rdma_gid gid = mapped_ipv4.start;
  if (ip.is_ipv6()) {
    std::memcpy(gid.bytes.data(),
                &reinterpret_cast<const sockaddr_in6*>(ip.native_handle())->sin6_addr, 16);
  } else {
    std::memcpy(&gid.bytes[12], &reinterpret_cast<const sockaddr_in*>(ip.native_handle())->sin_addr,
                4);
  }
  return gid;
}

}  // namespace adverb::detail
