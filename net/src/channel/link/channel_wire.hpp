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

/// With `elastic`, receives come in classes of this size times a power of two.
inline constexpr std::uint32_t smallest_class_bytes = 832;
using size_class = std::uint8_t;

constexpr std::uint32_t bytes_of(size_class size) noexcept { return smallest_class_bytes << size; }

/// What two ends may agree to add to the protocol.
enum class channel_feature : std::uint8_t {
  elastic = 1U << 0U,       ///< The size of the receives follows the load.
  interleaving = 1U << 1U,  ///< Messages may overtake each other, if both ends allow it.
  lane = 1U << 2U,          ///< Records go through the transport's lane.
  progress = 1U << 3U,      ///< An end tells, when asked, how far its READs and WRITEs have come.
  secret = 1U << 4U,        ///< A proof follows the greeting. Both ends have it, or neither.
};

/// What an end says of itself as it connects, accepts or rejects.
struct channel_greeting {
  static constexpr std::size_t wire_size = 25;

  /// Errors: invalid_argument.
  static result<channel_greeting> from(const channel_options& options);
  /// Errors: protocol_violation; unsupported, for another version.
  static result<channel_greeting> decode(std::span<const std::byte> private_data);
  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept;

  [[nodiscard]] bool has(channel_feature feature) const noexcept {
    return (features & static_cast<std::uint8_t>(feature)) != 0;
  }

  void remove(channel_feature feature) noexcept {
    features &= static_cast<std::uint8_t>(~static_cast<unsigned>(feature));
  }

  std::uint8_t features = 0;
  std::uint16_t packets = 0;
  std::uint32_t packet_bytes = 0;  ///< Without `elastic`.
  std::chrono::duration<std::uint32_t, std::milli> liveness_limit{};
  std::uint64_t max_message_bytes = 0;
  std::uint32_t lane_bytes = 0;
};

enum class packet_flag : std::uint16_t {
  closing = 1U << 0U,     ///< No record follows this packet.
  close_seen = 1U << 1U,  ///< Your `closing` has arrived.
  offer = 1U << 2U,     ///< The packet ends in a remote slice, where the last `begin` can be read.
  withdraw = 1U << 3U,  ///< Answer the offer now.
  taken = 1U << 4U,     ///< The answer: all of it has been read.
  declined = 1U << 5U,  ///< The answer: it won't be read.
  release = 1U << 6U,   ///< The packet holds no records, but keys that are no longer used.
  release_seen = 1U << 7U,
  ask_progress = 1U << 12U,
  progress = 1U << 13U,  ///< The packet holds no records, but the answer to `ask_progress`.
};

struct packet_header {
  static constexpr std::size_t wire_size = 4;

  [[nodiscard]] bool has(packet_flag flag) const noexcept {
    return (flags & static_cast<std::uint16_t>(flag)) != 0;
  }

  void encode(std::byte* into) const noexcept {
    const std::uint32_t word =
        swap_if_big_endian(flags | (control_credits << 8U) | (data_credits << 16U) |
                           (std::uint32_t{posted} << 24U) | (std::uint32_t{wanted} << 28U));
    std::memcpy(into, &word, sizeof word);
  }

  /// Which bits belong to the features that the ends have agreed on. Without its feature, a bit is
  /// part of a count of credits.
  struct layout {
    static layout of(const channel_greeting& agreed) noexcept {
      return {agreed.has(channel_feature::progress) ? 0x30ffU : 0xffU,
              agreed.has(channel_feature::elastic) ? 0xff00'0000U : 0U};
    }

    std::uint32_t flags = 0;
    std::uint32_t sizes = 0;
  };

  /// Whether a header has neither flags nor credits, and wants receives of this size.
  static bool says_only(std::span<const std::byte, wire_size> wire, size_class wanted) noexcept {
    std::uint32_t word = 0;
    get<0>(wire, word);
    return word == std::uint32_t{wanted} << 28U;
  }

  static packet_header decode(std::span<const std::byte, wire_size> wire, layout bits) noexcept {
    std::uint32_t word = 0;
    get<0>(wire, word);
    const std::uint32_t credits = word & ~(bits.flags | bits.sizes);
    const std::uint32_t sizes = (word & bits.sizes) >> 24U;
    return {word & bits.flags, (credits >> 8U) & 0xffU, credits >> 16U,
            static_cast<size_class>(sizes & 0xfU), static_cast<size_class>(sizes >> 4U)};
  }

  std::uint32_t flags = 0;
  /// How many receives of each kind were posted again since the last packet.
  std::uint32_t control_credits = 0;
  std::uint32_t data_credits = 0;
  size_class posted = 0;  ///< The size of those receives.
  size_class wanted = 0;  ///< What this end would like the peer's receives to be.
};

}  // namespace adverb::detail
