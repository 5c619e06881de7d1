#pragma once

#include <sanitizer/asan_interface.h>

#include <cstddef>

namespace adverb::test {

/// Under AddressSanitizer, every coroutine frame is a heap allocation.
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
inline constexpr bool frames_are_pooled = false;
#else
inline constexpr bool frames_are_pooled = true;
#endif

/// How many heap allocations this thread has made, by `new` or by `malloc` and its kin.
/// A passing CHECK may allocate, so keep checks out of what is counted.
[[nodiscard]] std::size_t heap_allocations() noexcept;

/// How many file descriptors this process has open.
[[nodiscard]] std::size_t open_descriptors();

}  // namespace adverb::test
