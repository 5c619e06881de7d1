#pragma once

#include <adverb/verbs/internal/byte_order.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// The records that a channel's packets contain. docs/protocols.md specifies the wire format.

namespace adverb::detail {

/// The size limit of a small message. Anything longer is bulk traffic.
inline constexpr std::uint64_t small_bytes = 16U << 10U;

/// Reads a number from memory that the peer may be modifying concurrently. The fence keeps the
/// compiler from loading the number again after it has been checked.
template <class Number>
Number load_once(std::span<const std::byte, sizeof(Number)> wire) noexcept {
  Number value = 0;
  get<0>(wire, value);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return value;
}

enum class record_kind : std::uint8_t {
  whole = 1,  ///< A complete message.
  begin,      ///< The length of a message that follows in parts, or is offered.
  part,
  confirm,    ///< The offered memory did not change while it was read.
  drop,       ///< Discard the unfinished message, whose send failed or was cancelled.
  any_order,  ///< From now on, this record's receiver may send messages that overtake each other.
};

/// A stream here is a number in the record header, not an RPC stream. Each stream has at most one
/// unfinished message. Stream 0 carries the messages that keep their order. The other streams carry
/// messages that may be overtaken, and each is for sizes four times those of the previous one.
inline constexpr std::size_t message_streams = 9;
using stream_number = std::uint8_t;

constexpr stream_number stream_for(std::uint64_t message_bytes) noexcept {
  if (message_bytes <= small_bytes) return 0;
  const auto doublings =
      static_cast<std::size_t>(std::bit_width((message_bytes - 1) / small_bytes));
  return static_cast<stream_number>(std::min((doublings + 1) / 2, message_streams - 1));
}

struct record_header {
  static constexpr std::size_t wire_size = 4;

  /// Writes the header to `into`, and returns the address for the body.
  std::byte* encode(std::byte* into) const noexcept {
    const std::uint32_t bytes = word();
    std::memcpy(into, &bytes, sizeof bytes);
    return into + wire_size;
  }

  /// The encoded header, in wire byte order.
  [[nodiscard]] std::uint32_t word() const noexcept {
    return swap_if_big_endian(static_cast<std::uint32_t>(length) |
                              (static_cast<std::uint32_t>(kind) << 24U) |
                              (std::uint32_t{stream} << 28U));
  }

  static record_header decode(std::span<const std::byte, wire_size> wire) noexcept {
    const auto word = load_once<std::uint32_t>(wire);
    return {static_cast<record_kind>((word >> 24U) & 0xfU), word & 0xff'ffffU,
            static_cast<stream_number>(word >> 28U)};
  }

  /// Returns the length if the record is a `whole` on stream 0. For any other record, returns a
  /// number above the longest possible length, so one comparison checks both.
  static std::uint32_t whole_length(std::span<const std::byte, wire_size> wire) noexcept {
    return load_once<std::uint32_t>(wire) - (static_cast<std::uint32_t>(record_kind::whole) << 24U);
  }

  record_kind kind;
  std::size_t length;
  stream_number stream = 0;
};

/// The body of a `begin` record.
using message_length_bytes = std::array<std::byte, sizeof(std::uint64_t)>;

}  // namespace adverb::detail
