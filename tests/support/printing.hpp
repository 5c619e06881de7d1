#pragma once

// How failed checks show adverb's values.

#include <adverb/runtime/error.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <ostream>
#include <type_traits>
#include <vector>

namespace adverb::test {

/// The base of a `doctest::StringMaker` for a type that fmt can format.
struct print_with_fmt {
  static doctest::String convert(const auto& value) { return fmt::to_string(value).c_str(); }
};

}  // namespace adverb::test

template <>
struct doctest::StringMaker<adverb::errc> : adverb::test::print_with_fmt {};
template <>
struct doctest::StringMaker<adverb::error> : adverb::test::print_with_fmt {};
template <>
struct doctest::StringMaker<adverb::socket_address> : adverb::test::print_with_fmt {};

template <class T>
struct doctest::StringMaker<adverb::result<T>> {
  static String convert(const adverb::result<T>& outcome) {
    if (!outcome) return toString(outcome.error());
    if constexpr (std::is_arithmetic_v<T>) return toString(*outcome);
    return "success";
  }
};

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& items) {
    constexpr std::size_t most_shown = 32;
    String text = "{";
    for (std::size_t i = 0; i < items.size() && i < most_shown; ++i) {
      text += String{i == 0 ? "" : ", "} + toString(items[i]);
    }
    return text + (items.size() > most_shown ? ", ...}" : "}");
  }
};
