#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace adverb::detail::shm {

/// Less than this arrives sooner through the cache, if the two cores share one.
inline constexpr std::size_t least_streamed = 4U << 10U;

/// `memcpy`, for bytes that another core reads next. On x86, a long copy is streamed past the
/// cache: a core that shares none with this one reads memory several times faster than that cache.
inline void copy_for_peer(std::byte* to, const std::byte* from, std::size_t size) noexcept {
#ifdef __SSE2__
  if (size >= least_streamed) [[unlikely]] {
    constexpr std::size_t cache_line = 64;
    const std::size_t lines_begin = -reinterpret_cast<std::uintptr_t>(to) % cache_line;
    const std::size_t lines_end = size - ((size - lines_begin) % cache_line);
    std::memcpy(to, from, lines_begin);
    for (std::size_t at = lines_begin; at < lines_end; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    std::memcpy(to + lines_end, from + lines_end, size - lines_end);
    _mm_sfence();  // Or the store that publishes them could overtake the streamed bytes.
    return;
  }
#endif
  std::memcpy(to, from, size);
}

}  // namespace adverb::detail::shm
