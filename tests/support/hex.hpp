#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace adverb::test {

using bytes = std::vector<std::byte>;

/// From pairs of hexadecimal digits, spaces and 'quoted text', padded with zeros to at least
/// `size`.
inline bytes from_hex(std::string_view text, std::size_t size = 0) {
  bytes parsed;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\'') {
      quoted = !quoted;
    } else if (quoted) {
      parsed.push_back(static_cast<std::byte>(text[i]));
    } else if (text[i] != ' ') {
      parsed.push_back(
          static_cast<std::byte>(std::stoi(std::string{text.substr(i++, 2)}, nullptr, 16)));
    }
  }
  parsed.resize(std::max(size, parsed.size()));
  return parsed;
}

inline std::string to_hex(std::span<const std::byte> wire) {
  std::string text;
  for (const std::byte each : wire) text += fmt::format("{:02x}", std::to_integer<int>(each));
  return text;
}

}  // namespace adverb::test
