#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <span>

// Every number in adverb's wire formats is little-endian. The offsets are checked when compiling.

namespace adverb::detail {

template <std::unsigned_integral Number>
constexpr Number swap_if_big_endian(Number value) noexcept {
  auto bytes = std::bit_cast<std::array<std::byte, sizeof value>>(value);
  if constexpr (std::endian::native == std::endian::big) std::ranges::reverse(bytes);
  return std::bit_cast<Number>(bytes);
}

template <std::size_t Offset, std::unsigned_integral Number, std::size_t Size>
  requires(Offset + sizeof(Number) <= Size)
void put(std::span<std::byte, Size> wire, Number value) noexcept {
  value = swap_if_big_endian(value);
  std::memcpy(&wire[Offset], &value, sizeof value);
}

template <std::size_t Offset, std::unsigned_integral Number, std::size_t Size>
void put(std::array<std::byte, Size>& wire, Number value) noexcept {
  put<Offset>(std::span{wire}, value);
}

template <std::size_t Offset, std::unsigned_integral Number, std::size_t Size>
  requires(Offset + sizeof(Number) <= Size)
void get(std::span<const std::byte, Size> wire, Number& value) noexcept {
  std::memcpy(&value, &wire[Offset], sizeof value);
  value = swap_if_big_endian(value);
}

}  // namespace adverb::detail
