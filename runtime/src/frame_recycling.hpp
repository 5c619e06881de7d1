#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <array>
#include <cstddef>

#include "block_cache.hpp"

namespace adverb::detail {

struct free_frame {
  free_frame* next;
};
/// One for each multiple of 64 bytes, up to 8 KiB.
using frame_lists = std::array<free_frame*, 129>;

/// What `pooled_frame` frees on this thread is kept for reuse while this object lives, and given
/// back once it has gone unused for about a second.
///
/// The fast paths keep no record of use. Instead a sweep sets all free frames aside, the slow path
/// fetches back those that are needed, and the next sweep frees the rest.
class frame_recycling : pinned {
 public:
  frame_recycling() noexcept;
  ~frame_recycling();

  /// The slow paths: for a large block, an empty list, or lists that are full.
  void* allocate(std::size_t bytes);
  void free(void* frame, std::size_t bytes) noexcept;

 private:
  void sweep_later() noexcept;
  void sweep() noexcept;
  void set_frames_aside() noexcept;
  void free_set_aside(std::size_t most_frames) noexcept;

  block_cache blocks_;
  frame_lists set_aside_{};
  std::size_t set_aside_bytes_ = 0;
  std::size_t allowance_bytes_;  ///< What the fast path's lists may hold.
  timer sweep_timer_{callback<>::to<&frame_recycling::sweep>(this)};
};

}  // namespace adverb::detail
