#pragma once

#include <adverb/verbs/internal/byte_order.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace adverb::detail::transfers {

/// Appends fields to a message, without padding.
class field_writer {
 public:
  explicit field_writer(std::vector<std::byte>& wire) noexcept : wire_(wire) {}

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (add(fields), ...);
  }

 private:
  void add(std::span<const std::byte> bytes) {
    const std::size_t start = wire_.size();
    wire_.resize(start + bytes.size());
    std::ranges::copy(bytes, wire_.data() + start);
  }
  void add(std::string_view text) { add(std::as_bytes(std::span{text})); }

  template <std::unsigned_integral Number>
  void add(Number value) {
    std::array<std::byte, sizeof value> bytes{};
    put<0>(bytes, value);
    add(bytes);
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void add(Enum value) {
    add(static_cast<std::underlying_type_t<Enum>>(value));
  }

  std::vector<std::byte>& wire_;
};

/// Takes fields from the front of a message. Past its end it gives zeros, and is no longer `good`.
class field_reader {
 public:
  explicit field_reader(std::span<const std::byte> wire) noexcept : rest_(wire) {}

  template <class... Fields>
  void operator()(Fields&... fields) noexcept {
    (take(fields), ...);
  }

  std::string_view text(std::size_t size) noexcept {
    const std::span<const std::byte> taken = bytes(size);
    return {reinterpret_cast<const char*>(taken.data()), taken.size()};
  }

  [[nodiscard]] std::span<const std::byte> rest() const noexcept { return rest_; }
  [[nodiscard]] bool good() const noexcept { return good_; }

 private:
  std::span<const std::byte> bytes(std::size_t size) noexcept {
    good_ = good_ && size <= rest_.size();
    if (!good_) return {};
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }

  template <std::size_t Size>
  void take(std::array<std::byte, Size>& value) noexcept {
    value = {};
    std::ranges::copy(bytes(Size), value.begin());
  }

  void take(bool& value) noexcept {
    std::uint8_t number = 0;
    take(number);
    value = number != 0;
  }

  template <std::unsigned_integral Number>
  void take(Number& value) noexcept {
    std::array<std::byte, sizeof value> taken;
    take(taken);
    get<0>(std::span{std::as_const(taken)}, value);
  }

  template <class Enum>
    requires std::is_enum_v<Enum>
  void take(Enum& value) noexcept {
    std::underlying_type_t<Enum> number = 0;
    take(number);
    value = static_cast<Enum>(number);
  }

  std::span<const std::byte> rest_;
  bool good_ = true;
};

}  // namespace adverb::detail::transfers
