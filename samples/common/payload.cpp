#include "common/payload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace sample {

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) noexcept {
  constexpr std::uint64_t scrambler = 0x9e3779b97f4a7c15;
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(std::uint64_t)) {
    const std::uint64_t word = (((seed + 1) * scrambler) + offset) * scrambler;
    std::memcpy(&bytes[offset], &word, std::min(sizeof word, bytes.size() - offset));
  }
}

adverb::result<void> verify(std::span<const std::byte> actual,
                            std::span<const std::byte> expected) {
  const adverb::error wrong{adverb::errc::protocol_violation, "verify"};
  if (actual.size() != expected.size()) {
    return wrong.with_cause(fmt::format("got {} bytes, not {}", actual.size(), expected.size()));
  }
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return {};

  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  return wrong.with_cause(fmt::format("byte {} is {:#04x}, not {:#04x}", got - actual.begin(),
                                      std::to_integer<int>(*got), std::to_integer<int>(*wanted)));
}

}  // namespace sample
