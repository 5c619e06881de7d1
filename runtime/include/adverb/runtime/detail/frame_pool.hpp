#pragma once

#include <cstddef>

namespace adverb::detail {

/// The base of promises whose coroutine frames are recycled by their thread's reactor.
struct pooled_frame {
  static void* operator new(std::size_t bytes);
  static void operator delete(void* frame, std::size_t bytes) noexcept;

  /// Aborts, with advice, if the compiler laid out the frame that it just allocated wrongly.
  static void check_layout(const void* coroutine_address) noexcept;
};

/// Frames are kept for reuse on this thread while this object lives.
class frame_recycling {
 public:
  frame_recycling() noexcept;
  frame_recycling(frame_recycling&&) = delete;
  ~frame_recycling();
};

}  // namespace adverb::detail
