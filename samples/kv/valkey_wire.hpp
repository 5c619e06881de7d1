#pragma once

// The control messages of Valkey's RDMA protocol. See docs/valkey.md for the byte formats.

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace kv {

struct valkey_message {
  static constexpr std::size_t wire_size = 32;

  enum class opcode : std::uint16_t {
    get_server_feature,
    set_client_feature,
    keepalive,
    register_memory,
  };

  /// Errors: protocol_violation.
  static adverb::result<valkey_message> decode(std::span<const std::byte> wire);
  /// No feature is defined, so the feature bits are 0.
  void encode(std::span<std::byte, wire_size> wire) const noexcept;

  opcode kind = opcode::keepalive;
  std::uint16_t feature_set = 0;     ///< Which features are asked about.
  adverb::remote_slice window = {};  ///< For `register_memory`. At least 1 byte, below 4 GiB.
};

}  // namespace kv
