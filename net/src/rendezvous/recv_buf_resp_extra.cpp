#include <adverb/net/recv_buf_resp_extra.hpp>

#include <optional>

#include "tensor_content.hpp"

namespace adverb {
namespace {

enum class field_type : std::uint8_t { varint, fixed64, bytes, group_start, group_end, fixed32 };
constexpr std::uint64_t content_tag = (1U << 3U) | static_cast<unsigned>(field_type::bytes);

/// Takes protobuf's parts off the front of its input. Each gives nothing if the part is not there.
class field_reader {
 public:
  explicit field_reader(std::span<const std::byte> wire) noexcept : rest_(wire) {}

  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

  std::optional<std::uint64_t> varint() noexcept {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !at_end(); shift += 7) {
      const auto next = std::to_integer<std::uint64_t>(bytes(1)->front());
      value |= (next & 0x7fU) << shift;
      if (next < 0x80) return value;
    }
    return std::nullopt;
  }

  std::optional<std::span<const std::byte>> bytes(std::optional<std::uint64_t> count) noexcept {
    if (!count || *count > rest_.size()) return std::nullopt;
    return std::exchange(rest_, rest_.subspan(*count)).first(*count);
  }

  /// Says whether the field that `tag` begins was whole.
  bool skip(std::optional<std::uint64_t> tag, int depth = 0) noexcept {
    constexpr int deepest_group = 100;
    if (!tag || *tag >> 3U == 0 || *tag > UINT32_MAX) return false;
    switch (static_cast<field_type>(*tag & 7U)) {
      case field_type::varint: return varint().has_value();
      case field_type::fixed64: return bytes(8).has_value();
      case field_type::bytes: return bytes(varint()).has_value();
      case field_type::fixed32: return bytes(4).has_value();
      case field_type::group_start:
        for (auto inner = varint(); inner != *tag + 1; inner = varint()) {
          if (depth == deepest_group || !skip(inner, depth + 1)) return false;
        }
        return true;
      default: return false;
    }
  }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace

std::vector<std::byte> detail::tensor_content_prefix(std::uint64_t size) {
  if (size == 0) return {};
  std::vector<std::byte> prefix(1, std::byte{content_tag});
  for (; size >= 0x80; size >>= 7U) prefix.push_back(static_cast<std::byte>(size | 0x80U));
  prefix.push_back(static_cast<std::byte>(size));
  return prefix;
}

result<void> detail::read_tensor_content(
    std::span<const std::byte> wire, const std::function<void(std::span<const std::byte>)>& take) {
  for (field_reader fields{wire}; !fields.at_end();) {
    const std::optional<std::uint64_t> tag = fields.varint();
    const auto chunk = tag == content_tag ? fields.bytes(fields.varint()) : std::nullopt;
    if (chunk) {
      take(*chunk);
    } else if (tag == content_tag || !fields.skip(tag)) {
      return error{errc::protocol_violation, "parse a RecvBufRespExtra"}.with_cause(
          "it is truncated or malformed");
    }
  }
  return {};
}

result<recv_buf_resp_extra> recv_buf_resp_extra::parse(std::span<const std::byte> wire) {
  recv_buf_resp_extra parsed;
  const result<void> whole =
      detail::read_tensor_content(wire, [&](std::span<const std::byte> chunk) {
        parsed.content_.insert(parsed.content_.end(), chunk.begin(), chunk.end());
      });
  if (!whole) return whole.error();
  return parsed;
}

std::vector<std::byte> recv_buf_resp_extra::serialize() const {
  std::vector<std::byte> wire = detail::tensor_content_prefix(content_.size());
  wire.insert(wire.end(), content_.begin(), content_.end());
  return wire;
}

}  // namespace adverb
