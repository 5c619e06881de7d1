#pragma once

#include <fmt/format.h>

#include <string_view>

namespace adverb::detail {

/// A fmt formatter for any type that has a `to_string`, as a member or as a free function.
struct text_formatter : fmt::formatter<std::string_view> {
  auto format(const auto& value, auto& context) const {
    if constexpr (requires { value.to_string(); }) {
      return formatter::format(value.to_string(), context);
    } else {
      return formatter::format(to_string(value), context);
    }
  }
};

}  // namespace adverb::detail
