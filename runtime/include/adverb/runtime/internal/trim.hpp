#pragma once

#include <string_view>

namespace adverb::detail {

inline constexpr std::string_view white_space = " \t\r\n";

constexpr std::string_view trim(std::string_view text) noexcept {
  const std::size_t first = text.find_first_not_of(white_space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(white_space) + 1 - first);
}

}  // namespace adverb::detail
