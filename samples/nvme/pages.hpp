#pragma once

// The data that describes a controller: the Identify data structures and the log pages.

#include <adverb/runtime/socket_address.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "nvme/io_command.hpp"

namespace nvme {

using page = std::vector<std::byte>;

inline constexpr std::uint32_t identify_bytes = 4096;
/// 1.3.0, as the VS property has it.
inline constexpr std::uint32_t specification_version = 0x01'03'00;
/// How many Asynchronous Event Requests a host may leave outstanding.
inline constexpr std::uint8_t max_event_requests = 4;

[[nodiscard]] page identify_controller(std::string_view subsystem_nqn, std::uint16_t controller_id);
[[nodiscard]] page identify_namespace(const disk_shape& disk);
/// Lists the namespaces whose IDs are above `after`.
[[nodiscard]] page active_namespace_list(std::uint32_t after);
/// The UUID depends only on the NQN, so a host recognizes the disk after a restart.
[[nodiscard]] page namespace_identifiers(std::string_view subsystem_nqn);

[[nodiscard]] page error_log();
[[nodiscard]] page health_log();
[[nodiscard]] page firmware_log();
/// Lists the subsystem at `port`. The log is empty if `subsystem_nqn` is empty.
[[nodiscard]] page discovery_log(std::optional<std::string_view> subsystem_nqn,
                                 const adverb::socket_address& port);

}  // namespace nvme
