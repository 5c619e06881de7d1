#pragma once

// A host sets up a queue in two steps. First, the private data of the rdma_cm handshake requests
// the queue. Then a Connect command on that queue identifies the host and the subsystem.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "nvme/command.hpp"

namespace nvme {

inline constexpr std::string_view discovery_nqn = "nqn.2014-08.org.nvmexpress.discovery";
inline constexpr std::size_t max_nqn_bytes = 223;

/// Whether `text` starts with "nqn.", fits `max_nqn_bytes`, and has no space or control character.
[[nodiscard]] bool is_valid_nqn(std::string_view text) noexcept;

/// What the private data of a connection request asks for. Queue 0 is the admin queue.
struct queue_request {
  std::uint16_t id;
  std::uint16_t entries;
};

/// Why a connection request is rejected.
enum class rejection_reason : std::uint16_t {
  invalid_length = 1,
  invalid_format = 2,
  invalid_queue_size = 4,
  no_resources = 6,
};

[[nodiscard]] std::variant<queue_request, rejection_reason> parse_queue_request(
    std::span<const std::byte> private_data) noexcept;
/// These encode the private data for accepting and for rejecting a request.
[[nodiscard]] std::array<std::byte, 32> encode_acceptance(queue_request granted) noexcept;
[[nodiscard]] std::array<std::byte, 4> encode_rejection(rejection_reason reason) noexcept;

struct host_identity {
  std::string nqn;
  std::array<std::byte, 16> id{};

  bool operator==(const host_identity&) const = default;
};

inline constexpr std::uint32_t connect_data_bytes = 1024;

struct connect_request {
  std::uint16_t queue_id = 0;
  std::uint16_t queue_entries = 0;
  std::uint16_t controller_id = 0;
  std::chrono::milliseconds keep_alive_timeout{};
  std::string subsystem_nqn;
  host_identity host;
};

/// The parameter that made a Connect fail, as a byte offset in the command. If bit 16 is set, the
/// offset is in the command's data.
enum class connect_parameter : std::uint32_t {
  queue_id = 42,
  queue_size = 44,
  controller_id = 0x1'0000 + 16,
  subsystem_nqn = 0x1'0000 + 256,
  host_nqn = 0x1'0000 + 512,
};

[[nodiscard]] constexpr completion invalid(connect_parameter culprit) noexcept {
  return {status::connect_invalid_parameters, static_cast<std::uint32_t>(culprit)};
}

/// Returns the request, or the completion that fails the command. `data` has `connect_data_bytes`.
[[nodiscard]] std::variant<connect_request, completion> parse_connect(
    command given, std::span<const std::byte> data, queue_request queue);

}  // namespace nvme
