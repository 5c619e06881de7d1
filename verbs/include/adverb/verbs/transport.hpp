#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>

#include <concepts>
#include <cstdint>
#include <string_view>

namespace adverb {

/// The transports that can carry a connection, best first.
enum class transport : std::uint8_t {
  rdma,  ///< InfiniBand, RoCE or iWARP.
  shm,   ///< The built-in device over shared memory, between processes of one user on one host.
  tcp,   ///< The built-in device over a TCP socket.
  sim,   ///< The built-in device inside a `simulation`.
};

/// A set of transports, as in `{transport::rdma, transport::shm}`.
class transport_set {
 public:
  template <std::same_as<transport>... Ways>
  constexpr transport_set(Ways... ways) noexcept : bits_((0U | ... | bit_of(ways))) {}

  constexpr void insert(transport way) noexcept { bits_ |= bit_of(way); }
  [[nodiscard]] constexpr bool contains(transport way) const noexcept {
    return (bits_ & bit_of(way)) != 0;
  }
  [[nodiscard]] constexpr bool empty() const noexcept { return bits_ == 0; }

  bool operator==(const transport_set&) const = default;

 private:
  static constexpr unsigned bit_of(transport way) noexcept {
    return 1U << static_cast<unsigned>(way);
  }

  unsigned bits_;
};

/// Returns the transport's address scheme, such as "rdma".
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
