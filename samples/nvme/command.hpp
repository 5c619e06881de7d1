#pragma once

// Commands and completions, as NVMe over Fabrics carries them in capsules.

#include <adverb/verbs/remote_slice.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "nvme/fields.hpp"

namespace nvme {

inline constexpr std::uint32_t command_bytes = 64;
inline constexpr std::uint32_t completion_bytes = 16;
/// The most data that follows a command in its capsule.
inline constexpr std::uint32_t in_capsule_bytes = 4096;
inline constexpr std::uint32_t max_transfer_bytes = 1U << 20U;
inline constexpr std::uint16_t max_queue_entries = 128;
/// The ID of the only namespace, and the ID that means all namespaces.
inline constexpr std::uint32_t the_namespace = 1;
inline constexpr std::uint32_t all_namespaces = 0xffff'ffff;
/// The opcode of Connect and of the property commands, on any queue.
inline constexpr std::uint8_t fabrics_opcode = 0x7f;

/// The status code type in the high byte, and the status code in the low one.
enum class status : std::uint16_t {
  success = 0,
  invalid_opcode = 0x01,
  invalid_field = 0x02,
  internal_error = 0x06,  ///< The only status that the host is told to retry.
  invalid_namespace = 0x0b,
  command_sequence_error = 0x0c,
  data_sgl_length_invalid = 0x0f,
  sgl_descriptor_type_invalid = 0x11,
  sgl_offset_invalid = 0x16,
  namespace_write_protected = 0x20,
  lba_out_of_range = 0x80,
  capacity_exceeded = 0x81,
  event_request_limit_exceeded = 0x105,
  invalid_log_page = 0x109,
  feature_not_saveable = 0x10d,
  feature_not_changeable = 0x10e,
  connect_incompatible_format = 0x180,
  connect_invalid_parameters = 0x182,
  connect_invalid_host = 0x184,
  write_fault = 0x280,
  unrecovered_read_error = 0x281,
};

/// How a command ended.
struct completion {
  status outcome = status::success;
  std::uint64_t value = 0;  ///< Dwords 0 and 1, whose meaning depends on the command.
};

/// The fields that identify a completion's queue and command.
struct completion_tag {
  std::uint16_t queue_id;
  std::uint16_t queue_head;
  std::uint16_t command_id;
};

void encode(const completion& done, completion_tag tag, std::span<std::byte> into) noexcept;

enum class direction : bool { to_controller, to_host };

/// Where a command's data is: in its capsule, or in the host's memory.
struct data_location {
  status verdict = status::success;
  std::span<const std::byte> in_capsule = {};
  adverb::remote_slice remote = {};
};

/// A view of a command capsule, which has at least `command_bytes`.
class command {
 public:
  explicit command(std::span<const std::byte> capsule) noexcept : capsule_(capsule) {}

  [[nodiscard]] std::uint8_t opcode() const noexcept { return field<std::uint8_t>(0); }
  [[nodiscard]] std::uint16_t id() const noexcept { return field<std::uint16_t>(2); }
  [[nodiscard]] std::uint32_t namespace_id() const noexcept { return dword(1); }
  [[nodiscard]] std::uint32_t dword(std::size_t index) const noexcept {
    return field<std::uint32_t>(4 * index);
  }
  template <std::unsigned_integral Number>
  [[nodiscard]] Number field(std::size_t offset) const noexcept {
    return load<Number>(capsule_, offset);
  }

  /// Whether it uses SGLs and is not fused, as every command here must.
  [[nodiscard]] bool has_valid_flags() const noexcept {
    return (field<std::uint8_t>(1) & 0xc3U) == 0x40U;
  }
  [[nodiscard]] bool is_connect() const noexcept {
    return opcode() == fabrics_opcode && field<std::uint8_t>(4) == 1;
  }

  /// Checks that the SGL descriptor covers exactly `length` bytes. `length` must be at least 1.
  [[nodiscard]] data_location locate_data(direction way, std::uint32_t length) const noexcept;
  /// The rkey in the SGL descriptor, if the host asks for the response to invalidate that rkey.
  [[nodiscard]] std::optional<std::uint32_t> key_to_invalidate() const noexcept;

 private:
  std::span<const std::byte> capsule_;
};

}  // namespace nvme
