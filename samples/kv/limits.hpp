#pragma once

#include <adverb/runtime/result.hpp>

#include <fmt/format.h>

#include "kv/layout.hpp"

namespace kv {

/// Errors: too_large.
inline adverb::result<void> check_limits(std::string_view key, std::string_view value = {}) {
  if (key.size() <= max_key_bytes && value.size() <= max_value_bytes) [[likely]] {
    return {};
  }
  return adverb::error{adverb::errc::too_large}.with_cause(
      key.size() > max_key_bytes ? fmt::format("a key may have {} bytes", max_key_bytes)
                                 : fmt::format("a value may have {} bytes", max_value_bytes));
}

}  // namespace kv
