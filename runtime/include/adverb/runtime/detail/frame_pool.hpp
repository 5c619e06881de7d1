#pragma once

#include <cstddef>

namespace adverb::detail {

/// A base class for promises, which makes the thread's reactor recycle their coroutine frames.
/// Message buffers of any size come from the same allocator. Any thread may free the memory, with
/// or without a reactor.
struct pooled_frame {
  static void* operator new(std::size_t bytes);
  static void operator delete(void* frame, std::size_t bytes) noexcept;

  /// Aborts, with advice, if the compiler has laid out the most recently allocated frame
  /// incorrectly.
  static void check_layout(const void* coroutine_address) noexcept;
};

}  // namespace adverb::detail
