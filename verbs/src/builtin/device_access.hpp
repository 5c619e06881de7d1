#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#if defined(__SANITIZE_THREAD__)
#define ADVERB_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define ADVERB_THREAD_SANITIZER
#endif
#endif

#ifdef ADVERB_THREAD_SANITIZER
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace adverb::detail::builtin {

/// Marks a copy that serves a peer's READ or WRITE. It may race with the memory's owner on another
/// thread, just as a NIC's DMA does, so ThreadSanitizer is told to look away while this lives.
class device_access : pinned {
 public:
#ifdef ADVERB_THREAD_SANITIZER
  // In spite of their names, these two cover writes as well.
  explicit device_access(bool for_peer) noexcept : for_peer_(for_peer) {
    if (for_peer_) AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  }

  ~device_access() {
    if (for_peer_) AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
  }

 private:
  bool for_peer_;
#else
  explicit device_access(bool /*for_peer*/) noexcept {}
#endif
};

}  // namespace adverb::detail::builtin
