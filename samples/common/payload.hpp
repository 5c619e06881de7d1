#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace sample {

/// Fills `bytes` with a pattern that depends on `seed` and on the offset, so that `verify` detects
/// both stale and misplaced data.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) noexcept;

/// Errors: protocol_violation, whose message says where `actual` first differs from `expected`.
adverb::result<void> verify(std::span<const std::byte> actual, std::span<const std::byte> expected);

}  // namespace sample
