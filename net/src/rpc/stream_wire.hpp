#pragma once

// The messages of a streaming call. docs/protocols.md has the bytes.

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "rpc_wire.hpp"

namespace adverb::detail {

/// What each end may send before it has had any credit. The server's memory is the scarcer.
inline constexpr std::uint64_t first_window_of_server = 32U << 10U;
inline constexpr std::uint64_t first_window_of_client = 256U << 10U;
inline constexpr std::uint64_t largest_window = 1U << 30U;

inline result<void> check_window(std::uint64_t bytes) noexcept {
  if (bytes >= first_window_of_client && bytes <= largest_window) return {};
  return error{errc::invalid_argument}.with_cause(
      "a stream's window must be from 256 KiB to 1 GiB");
}

/// What a `data` or `batch` message of this size takes from the window. The rest is for its place
/// in the receiver's queue.
constexpr std::uint64_t credit_for(std::uint64_t message_bytes) noexcept {
  return message_bytes + 64;
}

/// In a batch, each message follows its length.
using batched_length = std::uint32_t;

/// One end's flow control for both directions. The counts are totals since the stream was opened,
/// so a later update replaces an earlier one.
struct stream_update {
  static constexpr std::size_t wire_size = 32;

  [[nodiscard]] std::array<std::byte, wire_size> encode(std::uint32_t id) const noexcept {
    std::array<std::byte, wire_size> wire{static_cast<std::byte>(rpc_kind::update)};
    put<2>(wire, static_cast<std::uint8_t>(finished));
    put<4>(wire, id);
    put<8>(wire, granted);
    put<16>(wire, needed);
    put<24>(wire, returned);
    return wire;
  }

  static std::optional<stream_update> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < wire_size) return std::nullopt;
    const auto wire = bytes.first<wire_size>();
    stream_update update{.finished = (wire[2] & std::byte{1}) != std::byte{}};
    get<8>(wire, update.granted);
    get<16>(wire, update.needed);
    get<24>(wire, update.returned);
    return update;
  }

  bool operator==(const stream_update&) const = default;

  std::uint64_t granted = 0;   ///< The credit that the peer may use.
  std::uint64_t needed = 0;    ///< The peer's `granted` that a blocked send waits for.
  std::uint64_t returned = 0;  ///< Credit that this end gives back, and so counts as used.
  bool finished = false;       ///< This end has sent its last message.
};

}  // namespace adverb::detail
