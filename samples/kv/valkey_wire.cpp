#include "kv/valkey_wire.hpp"

#include <algorithm>

namespace kv {
namespace {

std::uint64_t load_big_endian(std::span<const std::byte> field) noexcept {
  std::uint64_t value = 0;
  for (const std::byte each : field) value = (value << 8U) | std::to_integer<std::uint64_t>(each);
  return value;
}

void store_big_endian(std::span<std::byte> field, std::uint64_t value) noexcept {
  for (std::size_t i = field.size(); i-- > 0; value >>= 8U)
    field[i] = static_cast<std::byte>(value);
}

}  // namespace

adverb::result<valkey_message> valkey_message::decode(std::span<const std::byte> wire) {
  const adverb::error violation{adverb::errc::protocol_violation};
  if (wire.size() != wire_size) {
    return violation.with_cause("a control message has {} bytes", wire.size());
  }
  const std::uint64_t number = load_big_endian(wire.first(2));
  const auto kind = static_cast<opcode>(number);
  if (kind > opcode::register_memory) {
    return violation.with_cause("a control message has the opcode {}", number);
  }
  if (kind == opcode::keepalive) return valkey_message{kind};
  if (kind != opcode::register_memory) {
    return valkey_message{kind, static_cast<std::uint16_t>(load_big_endian(wire.subspan(2, 2)))};
  }
  const adverb::remote_slice window{load_big_endian(wire.subspan(16, 8)),
                                    load_big_endian(wire.subspan(24, 4)),
                                    static_cast<std::uint32_t>(load_big_endian(wire.last(4)))};
  if (window.size() == 0)
    return violation.with_cause("its receive window is empty or wraps around");
  return valkey_message{.kind = kind, .window = window};
}

void valkey_message::encode(std::span<std::byte, wire_size> wire) const noexcept {
  std::ranges::fill(wire, std::byte{});
  store_big_endian(wire.first(2), static_cast<std::uint16_t>(kind));
  store_big_endian(wire.subspan(2, 2), feature_set);
  store_big_endian(wire.subspan(16, 8), window.address());
  store_big_endian(wire.subspan(24, 4), window.size());
  store_big_endian(wire.last(4), window.key());
}

}  // namespace kv
