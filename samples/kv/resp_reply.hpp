#pragma once

// Appends replies in Redis's protocol.

#include <adverb/runtime/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace kv::resp {

inline void append_line(std::string& out, char kind, std::string_view text) {
  ((out += kind) += text) += "\r\n";
}

inline void append_number(std::string& out, char kind, std::int64_t number) {
  const fmt::format_int digits{number};
  append_line(out, kind, {digits.data(), digits.size()});
}

inline void append_bulk(std::string& out, std::string_view bytes) {
  const fmt::format_int digits{bytes.size()};
  // Reserve first, or appending the final CRLF could double the capacity of a full buffer.
  out.reserve(out.size() + digits.size() + bytes.size() + 5);
  append_line(out, '$', {digits.data(), digits.size()});
  (out += bytes) += "\r\n";
}

/// `text` may quote client input, so line breaks are replaced to keep the reply on one line.
inline void append_error(std::string& out, std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '\r' || letter == '\n'; }, ' ');
  append_line(out, '-', text);
}

inline void append_error(std::string& out, const adverb::error& failure) {
  append_error(out,
               (failure == adverb::errc::out_of_resources ? "OOM " : "ERR ") + failure.message());
}

}  // namespace kv::resp
