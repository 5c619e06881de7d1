#pragma once

// The messages of RPC on its channel. docs/protocols.md has the bytes.

#include <adverb/net/channel.hpp>
#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace adverb::detail {

/// The low bits of a call's id are its slot among the open calls, and the rest tell it from the
/// slot's earlier users.
inline constexpr std::uint32_t max_call_slots = 1U << 16U;
inline constexpr std::size_t longest_method = 255;
inline constexpr std::size_t most_grants = 255;
inline constexpr std::size_t longest_error_text = 1024;

enum class rpc_kind : std::uint8_t { call = 1, cancel, reply, failure };

/// Both ends begin with a hello. Gives the peer's limit of open calls, which for a client is 0.
task<result<std::uint32_t>> exchange_hellos(channel& peer, role side, std::uint32_t max_calls);

/// The method, the grants and the request follow it.
struct call_header {
  static constexpr std::size_t wire_size = 16;
  static constexpr std::uint64_t no_timeout = ~std::uint64_t{0};

  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept {
    std::array<std::byte, wire_size> wire{static_cast<std::byte>(rpc_kind::call)};
    put<1>(wire, method_size);
    put<2>(wire, grant_count);
    put<4>(wire, id);
    put<8>(wire, timeout_ns);
    return wire;
  }

  /// Gives nothing unless `bytes` is a call, and has all that its header announces.
  static std::optional<call_header> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < wire_size || bytes[0] != static_cast<std::byte>(rpc_kind::call)) {
      return std::nullopt;
    }
    call_header header;
    const auto wire = bytes.first<wire_size>();
    get<1>(wire, header.method_size);
    get<2>(wire, header.grant_count);
    get<4>(wire, header.id);
    get<8>(wire, header.timeout_ns);
    if (header.request_offset() > bytes.size()) return std::nullopt;
    return header;
  }

  [[nodiscard]] std::size_t grants_size() const noexcept {
    return grant_count * remote_slice::wire_size;
  }
  [[nodiscard]] std::size_t request_offset() const noexcept {
    return wire_size + method_size + grants_size();
  }

  /// `call` is what this header was decoded from.
  [[nodiscard]] std::string_view method_in(std::span<const std::byte> call) const noexcept {
    return {reinterpret_cast<const char*>(call.data()) + wire_size, method_size};
  }
  [[nodiscard]] std::span<const std::byte> grants_in(
      std::span<const std::byte> call) const noexcept {
    return call.subspan(wire_size + method_size, grants_size());
  }

  std::uint8_t method_size = 0;
  std::uint8_t grant_count = 0;
  std::uint32_t id = 0;
  std::uint64_t timeout_ns = no_timeout;
};

/// A cancel is one or more of these. The reply or the error's text follows the other two kinds.
struct short_header {
  static constexpr std::size_t wire_size = 8;

  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept {
    std::array<std::byte, wire_size> wire{static_cast<std::byte>(kind),
                                          static_cast<std::byte>(code)};
    put<4>(wire, id);
    return wire;
  }

  static std::optional<short_header> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < wire_size) return std::nullopt;
    short_header header{static_cast<rpc_kind>(bytes[0]), 0, static_cast<errc>(bytes[1])};
    get<4>(bytes.first<wire_size>(), header.id);
    return header;
  }

  rpc_kind kind;
  std::uint32_t id;
  errc code{};
};

}  // namespace adverb::detail
