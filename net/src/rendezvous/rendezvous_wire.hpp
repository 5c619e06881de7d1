#pragma once

// The RPC methods of a rendezvous. docs/protocols.md has the bytes.

#include <adverb/net/channel.hpp>
#include <adverb/verbs/internal/byte_order.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace adverb::detail {

inline constexpr std::string_view meet_method = "adverb.rendezvous.v1/meet";
inline constexpr std::string_view chunk_method = "adverb.rendezvous.v1/chunk";
inline constexpr std::string_view finish_method = "adverb.rendezvous.v1/finish";

/// A transfer has a few calls open at a time, and must find room for them while others wait.
inline constexpr std::uint32_t most_open_transfers = 2048;
inline constexpr std::uint32_t chunks_under_way = 4;
inline constexpr std::uint32_t rendezvous_calls = 2 * most_open_transfers * chunks_under_way;

enum class wanted_path : std::uint8_t { response, read_if_possible, read };
/// The first byte of a reply to `meet` or `chunk`.
enum class reply_form : std::uint8_t { content, descriptor };

/// Every request begins with this. In `meet`, the key follows.
struct transfer_request {
  static constexpr std::size_t wire_size = 24;

  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept {
    std::array<std::byte, wire_size> wire{};
    put<0>(wire, id);
    put<8>(wire, bytes);
    put<16>(wire, static_cast<std::uint8_t>(wanted));
    put<17>(wire, static_cast<std::uint8_t>(complete));
    return wire;
  }

  static result<transfer_request> decode(std::span<const std::byte> request) {
    if (request.size() < wire_size) return error{errc::protocol_violation};
    const auto wire = request.first<wire_size>();
    transfer_request decoded{.wanted = static_cast<wanted_path>(wire[16]),
                             .complete = wire[17] != std::byte{}};
    get<0>(wire, decoded.id);
    get<8>(wire, decoded.bytes);
    return decoded;
  }

  std::uint64_t id = 0;     ///< The consumer's own number for the transfer.
  std::uint64_t bytes = 0;  ///< In `meet` the size, and in `chunk` the offset.
  wanted_path wanted = wanted_path::response;
  bool complete = false;  ///< In `finish`: the consumer has all the bytes.
};

/// How much content a reply has, unless it is the last.
inline std::uint64_t chunk_bytes(const channel& connection) noexcept {
  return std::min<std::uint64_t>(1U << 20U, connection.max_message_bytes() / 2);
}

inline error needs_read_error() noexcept {
  return error{errc::local_access}
      .with_cause("the CPU can't touch the buffer, so it can't go in responses")
      .with_remedy("connect over RDMA, and leave the path to the default");
}

inline result<void> check_key(std::string_view key) {
  constexpr std::size_t longest = 1024;
  if (key.size() <= longest) return {};
  return error{errc::too_large}.with_cause("the key has {} bytes, and may have {}", key.size(),
                                           longest);
}

}  // namespace adverb::detail
