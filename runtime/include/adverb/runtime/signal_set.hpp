#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <concepts>
#include <csignal>
#include <initializer_list>

namespace adverb {

/// Signals to await, without a handler.
///
/// It blocks them on this thread while it lives. Make it before starting other threads, which
/// inherit that: a thread that does not block a signal gets its default action.
class signal_set : detail::pinned {
 public:
  /// Throws `adverb::exception` for a number that is no signal, or one that can't be blocked.
  signal_set(std::initializer_list<int> signals);
  /// Discards the signals that were not taken, and unblocks those that it blocked.
  ~signal_set();

  /// Gives the number of the next signal, which may have arrived before the call.
  /// Errors: cancelled.
  task<result<int>> next();

 private:
  sigset_t newly_blocked_{};
  file_descriptor fd_;
};

}  // namespace adverb
