#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/byte_order.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// What a channel puts in private data and in SENDs. docs/protocols.md has the bytes.

namespace adverb::detail {

/// How many receives each end has for packets with records, and for packets without.
inline constexpr std::uint32_t data_packets = 13;
inline constexpr std::uint32_t control_packets = 3;
/// How many more buffers there are, to post in place of those that are leased.
inline constexpr std::uint32_t spare_packets = 2;
inline constexpr std::uint32_t packet_buffers =
    (2 * data_packets) + control_packets + spare_packets;

/// What an end says of itself as it connects, accepts or rejects.
struct channel_greeting {
  static constexpr std::size_t wire_size = 24;

  /// Errors: invalid_argument.
  static result<channel_greeting> from(const channel_options& options);
  /// Errors: protocol_violation; unsupported, for another version.
  static result<channel_greeting> decode(std::span<const std::byte> private_data);
  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept;

  std::uint16_t packets = 0;
  std::uint32_t packet_bytes = 0;
  std::chrono::duration<std::uint32_t, std::milli> liveness_limit{};
  std::uint64_t max_message_bytes = 0;
};

enum class packet_flag : std::uint8_t {
  closing = 1U << 0U,     ///< No record follows this packet.
  close_seen = 1U << 1U,  ///< Your `closing` has arrived.
  offer = 1U << 2U,     ///< The packet ends in a remote slice, where the last `begin` can be read.
  withdraw = 1U << 3U,  ///< Answer the offer now.
  taken = 1U << 4U,     ///< The answer: all of it has been read.
  declined = 1U << 5U,  ///< The answer: it won't be read.
  release = 1U << 6U,   ///< The packet holds no records, but keys that are no longer used.
  release_seen = 1U << 7U,
};

struct packet_header {
  static constexpr std::size_t wire_size = 4;

  [[nodiscard]] bool has(packet_flag flag) const noexcept {
    return (flags & static_cast<std::uint8_t>(flag)) != 0;
  }

  void add(packet_flag flag) noexcept { flags |= static_cast<std::uint8_t>(flag); }

  void encode(std::byte* into) const noexcept {
    std::array<std::byte, wire_size> wire{};
    put<0>(wire, flags);
    put<1>(wire, control_credits);
    put<2>(wire, data_credits);
    std::memcpy(into, wire.data(), wire.size());
  }

  static packet_header decode(std::span<const std::byte, wire_size> wire) noexcept {
    packet_header header;
    get<0>(wire, header.flags);
    get<1>(wire, header.control_credits);
    get<2>(wire, header.data_credits);
    return header;
  }

  std::uint8_t flags = 0;
  /// How many receives of each kind were posted again since the last packet.
  std::uint8_t control_credits = 0;
  std::uint16_t data_credits = 0;
};

enum class record_kind : std::uint8_t {
  whole = 1,  ///< A message.
  begin,      ///< The length of a message that follows in parts, or is offered.
  part,
  confirm,  ///< The offered memory did not change while it was read.
  drop,     ///< The unfinished message was cancelled.
};

struct record_header {
  static constexpr std::size_t wire_size = 4;
  static constexpr std::uint32_t length_limit = 1U << 24U;

  /// Returns where the body goes.
  std::byte* encode(std::byte* into) const noexcept {
    const std::uint32_t word = swap_if_big_endian(
        (static_cast<std::uint32_t>(kind) * length_limit) + static_cast<std::uint32_t>(length));
    std::memcpy(into, &word, sizeof word);
    return into + wire_size;
  }

  static record_header decode(std::span<const std::byte, wire_size> wire) noexcept {
    std::uint32_t word = 0;
    get<0>(wire, word);
    return {static_cast<record_kind>(word / length_limit), word % length_limit};
  }

  record_kind kind;
  std::size_t length;
};

/// The body of a `begin`.
using message_length_bytes = std::array<std::byte, sizeof(std::uint64_t)>;

}  // namespace adverb::detail
