#pragma once

// The fields of NVMe's structures, by their byte offsets in the specification.

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

namespace nvme {

static_assert(std::endian::native == std::endian::little, "numbers go on the wire as they are");

template <std::unsigned_integral Number>
[[nodiscard]] Number load(std::span<const std::byte> structure, std::size_t offset) noexcept {
  Number value = 0;
  std::memcpy(&value, &structure[offset], sizeof value);
  return value;
}

template <std::unsigned_integral Number>
void store(std::span<std::byte> structure, std::size_t offset,
           std::type_identity_t<Number> value) noexcept {
  std::memcpy(&structure[offset], &value, sizeof value);
}

/// Fills `field` with as much of `text` as fits, and then with `padding`.
inline void store_text(std::span<std::byte> field, std::string_view text, char padding) noexcept {
  std::ranges::fill(field, static_cast<std::byte>(padding));
  std::ranges::copy(std::as_bytes(std::span{text.substr(0, field.size())}), field.begin());
}

}  // namespace nvme
