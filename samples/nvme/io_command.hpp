#pragma once

#include <cstdint>

#include "nvme/command.hpp"

namespace nvme {

/// The namespace, as hosts see it.
struct disk_shape {
  std::uint64_t blocks = 0;
  std::uint8_t block_shift = 9;  ///< The base 2 logarithm of the block size.
  bool read_only = false;
};

/// Each value is the command's opcode.
enum class io_action : std::uint8_t { flush, write, read };

/// A command of an I/O queue. If `verdict` is success, the command is valid and within the disk.
struct io_command {
  status verdict = status::success;
  io_action action = io_action::flush;
  bool force_unit_access = false;
  std::uint64_t offset = 0;  ///< In bytes.
  data_location data = {};
};

[[nodiscard]] io_command parse_io_command(command given, const disk_shape& disk) noexcept;

}  // namespace nvme
