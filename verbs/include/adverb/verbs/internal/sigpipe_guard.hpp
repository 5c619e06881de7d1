#pragma once

#include <adverb/runtime/detail/pinned.hpp>

namespace adverb::detail {

/// Drops any SIGPIPE that this thread gets while it lives.
///
/// Soft-iWARP sends on its TCP socket inside the calls that post, reject and disconnect, and
/// without MSG_NOSIGNAL. If the peer has just gone, the signal would end the process.
class sigpipe_guard : pinned {
 public:
  explicit sigpipe_guard(bool is_needed = true) noexcept : has_blocked_(is_needed && block()) {}
  ~sigpipe_guard() {
    if (has_blocked_) drop_and_unblock();
  }

 private:
  /// Says whether the signal was unblocked until now.
  static bool block() noexcept;
  static void drop_and_unblock() noexcept;

  bool has_blocked_;
};

}  // namespace adverb::detail
