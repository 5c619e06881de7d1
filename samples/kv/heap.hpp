#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kv {

/// Allocates blocks of a shard's memory. Adjacent free blocks are merged, so the space of small
/// values can be reused for large ones. A block is identified by its place, which is its offset in
/// units of `unit_bytes`. Place 0 means no block.
class heap {
 public:
  /// Manages `memory` from `first_byte` on. `first_byte` must be a multiple of `unit_bytes`.
  heap(std::span<std::byte> memory, std::uint64_t first_byte) noexcept;

  /// Returns the block's place, or 0 if no free block is large enough.
  [[nodiscard]] std::uint32_t allocate(std::size_t bytes) noexcept;
  void free(std::uint32_t place) noexcept;

  /// Whether these two sizes need blocks of the same size.
  [[nodiscard]] static bool same_block(std::size_t left, std::size_t right) noexcept;

 private:
  /// The 8 bytes before a block.
  struct boundary {
    std::uint32_t previous_units;
    std::uint32_t units : 31;
    bool is_free : 1;
  };
  /// The first 8 bytes of a free block.
  struct links {
    std::uint32_t previous;
    std::uint32_t next;
  };

  [[nodiscard]] boundary& boundary_of(std::uint32_t place) const noexcept;
  [[nodiscard]] links& links_of(std::uint32_t place) const noexcept;
  [[nodiscard]] std::uint32_t find(std::uint32_t units) const noexcept;
  void resize(std::uint32_t place, std::uint32_t units) const noexcept;
  void enlist(std::uint32_t place, std::uint32_t units) noexcept;
  void delist(std::uint32_t place) noexcept;

  std::byte* memory_;
  /// Free blocks by size, in two lists for each power of two.
  std::array<std::uint32_t, 64> lists_{};
  std::uint64_t lists_in_use_ = 0;
};

}  // namespace kv
