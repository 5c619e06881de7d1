#pragma once

#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace sample {

/// Fills `bytes` with a pattern that changes with `seed` and along its length, so that stale and
/// misplaced data both show.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) noexcept;

/// Errors: protocol_violation, which says where `actual` first differs.
adverb::result<void> verify(std::span<const std::byte> actual, std::span<const std::byte> expected);

/// Text as private data, and back. A transport may pad private data with zeros, so the text ends
/// at the first.
std::span<const std::byte> bytes_of(std::string_view text) noexcept;
std::string_view text_of(std::span<const std::byte> private_data) noexcept;

}  // namespace sample
