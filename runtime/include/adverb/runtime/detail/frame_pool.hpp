#pragma once

#include <cstddef>

namespace adverb::detail {

/// The base of promises whose coroutine frames are recycled by their thread's reactor. It also
/// gives the bytes of messages, of any size. Any thread may free them, with or without a reactor.
struct pooled_frame {
  static void* operator new(std::size_t bytes);
  static void operator delete(void* frame, std::size_t bytes) noexcept;

  /// Aborts, with advice, if the compiler laid out the frame that it just allocated wrongly.
  static void check_layout(const void* coroutine_address) noexcept;
};

}  // namespace adverb::detail
