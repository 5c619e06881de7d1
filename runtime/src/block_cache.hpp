#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <array>
#include <cstddef>

namespace adverb::detail {

/// A reactor's free blocks of 8 KiB and more. Reusing one saves a page fault for each of its pages.
class block_cache : pinned {
 public:
  static constexpr std::size_t smallest_bytes = std::size_t{8} << 10U;
  /// Enough for four messages of 64 MiB with their headers.
  static constexpr std::size_t most_bytes_kept = std::size_t{260} << 20U;

  /// For a thread without a cache. A block may be freed by any cache, or by none, whichever made
  /// it.
  static void* allocate_uncached(std::size_t bytes);
  static void free_uncached(void* block, std::size_t bytes) noexcept;

  block_cache() = default;
  ~block_cache() { clear(); }

  /// Aligned to a cache line. Throws `std::bad_alloc`.
  void* allocate(std::size_t bytes);
  /// Keeps the block, at the cost of the least recently used ones if the cache is full.
  void free(void* block, std::size_t bytes) noexcept;

  /// Gives back the blocks that have been here since before the previous call.
  void sweep() noexcept;
  [[nodiscard]] bool empty() const noexcept { return kept_bytes_ == 0; }

 private:
  struct place_by_size : list_node {};
  struct place_by_age : list_node {};
  /// Lies at the start of the block.
  struct free_block : place_by_size, place_by_age {
    std::size_t bytes = 0;
    bool swept = false;
  };

  /// From 8 KiB to 256 MiB, with eight for each doubling.
  static constexpr std::size_t size_classes = (15 * 8) + 1;

  free_block& oldest() noexcept { return static_cast<free_block&>(by_age_.front()); }
  void remove(free_block& block) noexcept;
  void evict(free_block& block) noexcept;
  void unmap_later(free_block& block) noexcept;
  void unmap_some(std::size_t bytes) noexcept;
  void unmap_next_step() noexcept;
  void clear() noexcept;

  std::array<intrusive_list<place_by_size>, size_classes> by_size_;  ///< Newest first.
  intrusive_list<place_by_age> by_age_;                              ///< Oldest first.
  intrusive_list<place_by_age> to_unmap_;
  timer unmap_timer_{callback<>::to<&block_cache::unmap_next_step>(this)};
  std::size_t kept_bytes_ = 0;
};

}  // namespace adverb::detail
