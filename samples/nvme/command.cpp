#include "nvme/command.hpp"

namespace nvme {
namespace {

/// An SGL descriptor's type and subtype.
enum class descriptor : std::uint8_t {
  data_block_at_offset = 0x01,
  keyed_data_block = 0x40,
  keyed_data_block_to_invalidate = 0x4f,
};

}  // namespace

void encode(const completion& done, completion_tag tag, std::span<std::byte> into) noexcept {
  const bool is_final = done.outcome != status::success && done.outcome != status::internal_error;
  const unsigned do_not_retry = is_final ? 1U << 15U : 0;
  const unsigned code = static_cast<unsigned>(done.outcome) << 1U;
  store<std::uint64_t>(into, 0, done.value);
  store<std::uint16_t>(into, 8, tag.queue_head);
  store<std::uint16_t>(into, 10, tag.queue_id);
  store<std::uint16_t>(into, 12, tag.command_id);
  store<std::uint16_t>(into, 14, static_cast<std::uint16_t>(code | do_not_retry));
}

data_location command::locate_data(direction way, std::uint32_t length) const noexcept {
  const auto address = field<std::uint64_t>(24);
  const descriptor type{field<std::uint8_t>(39)};
  if (type == descriptor::keyed_data_block || type == descriptor::keyed_data_block_to_invalidate) {
    if ((field<std::uint32_t>(32) & 0xff'ffffU) != length) return {status::data_sgl_length_invalid};
    const adverb::remote_slice remote{address, length, field<std::uint32_t>(35)};
    if (!remote.valid()) return {status::invalid_field};
    return {.remote = remote};
  }
  if (type != descriptor::data_block_at_offset || way == direction::to_host) {
    return {status::sgl_descriptor_type_invalid};
  }
  const std::span<const std::byte> data = capsule_.subspan(command_bytes);
  if (address > data.size()) return {status::sgl_offset_invalid};
  if (field<std::uint32_t>(32) != length || length > data.size() - address) {
    return {status::data_sgl_length_invalid};
  }
  return {.in_capsule = data.subspan(address, length)};
}

std::optional<std::uint32_t> command::key_to_invalidate() const noexcept {
  const descriptor type{field<std::uint8_t>(39)};
  if (!has_valid_flags() || type != descriptor::keyed_data_block_to_invalidate) return std::nullopt;
  return field<std::uint32_t>(35);
}

}  // namespace nvme
