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

// What a channel's packets hold. docs/protocols.md has the bytes.

namespace adverb::detail {

/// The longest message that is not bulk.
inline constexpr std::uint64_t small_bytes = 16U << 10U;

/// Reads a number that the peer may be changing. The fence keeps the compiler from loading it again
/// after it has been checked.
template <class Number>
Number load_once(std::span<const std::byte, sizeof(Number)> wire) noexcept {
  Number value = 0;
  get<0>(wire, value);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return value;
}

enum class record_kind : std::uint8_t {
  whole = 1,  ///< A message.
  begin,      ///< The length of a message that follows in parts, or is offered.
  part,
  confirm,    ///< The offered memory did not change while it was read.
  drop,       ///< The unfinished message was cancelled.
  any_order,  ///< From now on, your messages may overtake each other.
};

/// Each stream has at most one unfinished message. Stream 0 is for those that keep their order. The
/// others are for messages that may be overtaken, each stream for four times the size of the last.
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

  /// Returns where the body goes.
  std::byte* encode(std::byte* into) const noexcept {
    const std::uint32_t bytes = word();
    std::memcpy(into, &bytes, sizeof bytes);
    return into + wire_size;
  }

  /// In the wire's byte order.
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

  /// The length of a `whole` of stream 0, and a huge number for any other record.
  static std::uint32_t whole_length(std::span<const std::byte, wire_size> wire) noexcept {
    return load_once<std::uint32_t>(wire) - (static_cast<std::uint32_t>(record_kind::whole) << 24U);
  }

  record_kind kind;
  std::size_t length;
  stream_number stream = 0;
};

/// The body of a `begin`.
using message_length_bytes = std::array<std::byte, sizeof(std::uint64_t)>;

}  // namespace adverb::detail
