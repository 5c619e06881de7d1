#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace adverb::test {

/// Fills `bytes` with a pattern that differs from seed to seed, holds no zero, and does not repeat
/// at any power of two, so that a misplaced piece shows.
void fill(std::span<std::byte> bytes, std::size_t seed);
[[nodiscard]] bool holds(std::span<const std::byte> bytes, std::size_t seed);
[[nodiscard]] std::vector<std::byte> pattern(std::size_t size, std::size_t seed);

[[nodiscard]] bool is_zero(std::span<const std::byte> bytes);
[[nodiscard]] bool same(std::span<const std::byte> left, std::span<const std::byte> right);

}  // namespace adverb::test
