#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

// The memory that the two ends of an `shm://` connection share. docs/wire-format.md has the bytes.
// The peer can change any of it at any time, so each end keeps its own position in private too.

namespace adverb::detail::shm {

inline constexpr std::size_t ring_bytes = 128U << 10U;

/// Each group has a pair of cache lines to itself, since CPUs fetch them in pairs.
struct ring_control {
  alignas(128) std::atomic<std::uint64_t> written;  ///< Bytes ever put in.
  alignas(128) std::atomic<std::uint64_t> taken;    ///< Bytes ever taken out.
  /// Set by an end that has stopped looking. The other clears it, and sends a byte on the socket.
  alignas(128) std::atomic<std::uint32_t> reader_sleeps;
  std::atomic<std::uint32_t> writer_sleeps;
};

/// Ring 0 goes to the end that listens, and ring 1 comes from it.
struct rings {
  std::array<ring_control, 2> control;
  alignas(4096) std::array<std::array<std::byte, ring_bytes>, 2> data;
};

static_assert(sizeof(ring_control) == 384 && sizeof(rings) == 4096 + (2 * ring_bytes));
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace adverb::detail::shm
