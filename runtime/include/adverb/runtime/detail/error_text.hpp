#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace adverb::detail {

/// A parameter type that accepts anything convertible to `std::string`. It copies the text only if
/// the argument is not convertible to `std::string_view`.
class error_text {
 public:
  error_text() = default;
  error_text(const char* start, std::size_t size) noexcept : view_(start, size) {}
  template <std::convertible_to<std::string_view> Text>
  error_text(const Text& text) noexcept : view_(text) {}
  template <std::convertible_to<std::string> Text>
    requires(!std::convertible_to<Text, std::string_view>)
  error_text(const Text& text) : copy_(text) {}

  [[nodiscard]] std::string_view view() const noexcept { return copy_ ? *copy_ : view_; }

 private:
  std::string_view view_;
  std::optional<std::string> copy_;
};

}  // namespace adverb::detail
