#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace adverb::detail::shm {

/// Less than this arrives sooner through the cache, if the two cores share one.
inline constexpr std::size_t least_streamed = 4U << 10U;

/// Starts to fetch a cache line that this core is about to write.
inline void prefetch_for_writing(const void* line) noexcept {
#ifdef __x86_64__
  // The built-in would give a prefetch for reading, unless every user of the library had -mprfchw.
  asm("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// For a few bytes, whose first cache line must be the last to be written.
inline void copy_back_to_front(std::byte* to, std::span<const std::byte> from) noexcept {
  const auto copy_in = [&]<std::size_t Chunk>(std::integral_constant<std::size_t, Chunk>) {
    for (std::size_t end = from.size(); end > Chunk; end -= Chunk) {
      std::memcpy(to + end - Chunk, &from[end - Chunk], Chunk);
    }
    std::memcpy(to, from.data(), Chunk);
  };
  if (from.size() >= 16) return copy_in(std::integral_constant<std::size_t, 16>{});
  if (from.size() >= 4) return copy_in(std::integral_constant<std::size_t, 4>{});
  if (!from.empty()) copy_in(std::integral_constant<std::size_t, 1>{});
}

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
