#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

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

struct unmap_rings {
  void operator()(rings* shared) const noexcept;
};

using mapped_rings = std::unique_ptr<rings, unmap_rings>;

/// A file with no name, so a crash leaves nothing behind, whose size is sealed.
result<file_descriptor> create_rings();
/// Refuses a file that could shrink, which would turn a load from it into SIGBUS.
result<mapped_rings> map_rings(const file_descriptor& file);

}  // namespace adverb::detail::shm
