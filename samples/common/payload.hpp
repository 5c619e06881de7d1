#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace sample {

/// Fills `bytes` with a pattern that changes with `seed` and along its length, so that stale and
/// misplaced data both show.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) noexcept;

/// Errors: protocol_violation, which says where `actual` first differs.
adverb::result<void> verify(std::span<const std::byte> actual, std::span<const std::byte> expected);

}  // namespace sample
