#include "nvme/io_command.hpp"

namespace nvme {

io_command parse_io_command(command given, const disk_shape& disk) noexcept {
  const io_action action{given.opcode()};
  if (action > io_action::read) return {status::invalid_opcode};
  if (action == io_action::flush && given.namespace_id() == all_namespaces) return {};
  if (given.namespace_id() != the_namespace) return {status::invalid_namespace};
  if (action == io_action::flush) return {};
  if (action == io_action::write && disk.read_only) return {status::namespace_write_protected};

  const auto first_block = given.field<std::uint64_t>(40);
  const std::uint64_t blocks = given.field<std::uint16_t>(48) + 1U;
  const std::uint64_t length = blocks << disk.block_shift;
  if (length > max_transfer_bytes) return {status::invalid_field};
  if (first_block >= disk.blocks || blocks > disk.blocks - first_block) {
    return {status::lba_out_of_range};
  }
  const data_location data =
      given.locate_data(action == io_action::read ? direction::to_host : direction::to_controller,
                        static_cast<std::uint32_t>(length));
  constexpr std::uint32_t force_unit_access = 1U << 30U;
  return {data.verdict, action, (given.dword(12) & force_unit_access) != 0,
          first_block << disk.block_shift, data};
}

}  // namespace nvme
