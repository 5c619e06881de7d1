#pragma once

#include <adverb/adverb.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace adverb::fuzz {

using input = std::span<const std::byte>;

/// An input, in the notation of `test::from_hex`, and the error that it must give, if any.
struct example {
  std::optional<errc> outcome;
  std::string hex;
};

/// One parser, behind as much of the library as acts on what it parsed.
struct target {
  std::string_view name;
  result<void> (*feed)(input bytes);
  /// CI runs them, and the fuzzer starts from them. What it finds belongs here.
  std::vector<example> examples;
};

std::vector<target> all_targets();
std::vector<target> value_targets();
std::vector<target> link_targets();
std::vector<target> channel_targets();
std::vector<target> transfer_targets();
std::vector<target> foreign_targets();

/// The parts of an input that "~~" separates, such as packets. There is at least one.
std::vector<input> pieces_of(input bytes);

inline std::string_view text_of(input bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class T>
result<void> without_value(const result<T>& outcome) {
  return outcome ? result<void>{} : outcome.error();
}

}  // namespace adverb::fuzz
