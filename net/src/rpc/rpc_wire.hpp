#pragma once

// The messages of RPC on its channel. docs/protocols.md has the bytes.

#include <adverb/net/channel.hpp>
#include <adverb/verbs/internal/byte_order.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <algorithm>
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

enum class rpc_kind : std::uint8_t {
  call = 1,
  cancel,
  reply,
  failure,
  open,      ///< A call that is a stream.
  stopping,  ///< The server drains.
  data,      ///< One message of a stream.
  batch,     ///< Several.
  update,    ///< A stream's flow control.
};

constexpr bool is_within_stream(rpc_kind kind) noexcept {
  return kind == rpc_kind::data || kind == rpc_kind::batch || kind == rpc_kind::update;
}

enum class rpc_feature : std::uint8_t {
  outcomes = 1,  ///< The flags of a failure, and `stopping`.
  streams = 2,
};

/// What the hellos have settled.
struct rpc_terms {
  [[nodiscard]] bool has(rpc_feature feature) const noexcept {
    return (features & static_cast<std::uint8_t>(feature)) != 0;
  }

  std::uint32_t max_calls = 0;  ///< The peer's limit, which for a client is 0.
  std::uint8_t features = 0;    ///< Those that both ends have.
};

/// Both ends begin with a hello.
task<result<rpc_terms>> exchange_hellos(channel& peer, role side, std::uint32_t max_calls);

inline error violation(const char* rule) noexcept {
  return error{errc::protocol_violation}.with_cause(rule);
}

/// The method, the grants and the request follow it.
struct call_header {
  static constexpr std::size_t wire_size = 16;
  static constexpr std::uint64_t no_timeout = ~std::uint64_t{0};

  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept {
    std::array<std::byte, wire_size> wire{static_cast<std::byte>(kind)};
    put<1>(wire, method_size);
    put<2>(wire, grant_count);
    put<4>(wire, id);
    put<8>(wire, timeout_ns);
    return wire;
  }

  /// Gives nothing unless `bytes` is a `call` or an `open`, and has all that its header announces.
  static std::optional<call_header> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < wire_size) return std::nullopt;
    call_header header{static_cast<rpc_kind>(bytes[0])};
    if (header.kind != rpc_kind::call && header.kind != rpc_kind::open) return std::nullopt;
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

  rpc_kind kind = rpc_kind::call;
  std::uint8_t method_size = 0;
  std::uint8_t grant_count = 0;
  std::uint32_t id = 0;
  std::uint64_t timeout_ns = no_timeout;
};

/// A `call_header::timeout_ns`, for a deadline or null.
inline std::uint64_t timeout_until(const time_point* deadline) noexcept {
  if (deadline == nullptr) return call_header::no_timeout;
  const std::chrono::nanoseconds left = std::max(*deadline - now(), duration::zero());
  return static_cast<std::uint64_t>(left.count());
}

/// What every other message begins with. A cancel is one or more of these.
struct short_header {
  static constexpr std::size_t wire_size = 8;
  /// Of a failure: no handler ran. Of `stopping`: none ran for any call that has had no answer.
  static constexpr std::uint8_t never_started = 1;
  static constexpr std::uint8_t has_application_code = 2;

  [[nodiscard]] bool has(std::uint8_t flag) const noexcept { return (flags & flag) != 0; }

  [[nodiscard]] std::array<std::byte, wire_size> encode() const noexcept {
    std::array<std::byte, wire_size> wire{
        static_cast<std::byte>(kind), static_cast<std::byte>(code), static_cast<std::byte>(flags)};
    put<4>(wire, id);
    return wire;
  }

  static std::optional<short_header> decode(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < wire_size) return std::nullopt;
    short_header header{static_cast<rpc_kind>(bytes[0]), 0, static_cast<errc>(bytes[1])};
    get<2>(bytes.first<wire_size>(), header.flags);
    get<4>(bytes.first<wire_size>(), header.id);
    return header;
  }

  rpc_kind kind;
  std::uint32_t id;
  errc code{};
  std::uint8_t flags = 0;
};

/// `header` has the kind, the id and any `never_started`.
message encode_failure(short_header header, const error& failure, bool has_outcomes,
                       std::uint64_t max_message_bytes);
/// `body` is what follows the header.
error decode_failure(const short_header& header, std::span<const std::byte> body,
                     role sender) noexcept;

}  // namespace adverb::detail
