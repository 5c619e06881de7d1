#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <concepts>
#include <csignal>
#include <initializer_list>

namespace adverb {

/// A set of signals that a coroutine can await, with no signal handler.
///
/// The signals are blocked on the calling thread for as long as the set exists. Create the set
/// before starting other threads, so that they inherit the signal mask. A signal that is delivered
/// to a thread that does not block it has its default action.
class signal_set : detail::pinned {
 public:
  /// Throws `adverb::exception` if a number is not a signal, or is a signal that can't be blocked.
  signal_set(std::initializer_list<int> signals);
  /// Unblocks the signals that the constructor blocked, after discarding any of them that are
  /// pending.
  ~signal_set();

  /// Waits for the next signal and returns its number. The signal may have arrived before the call.
  /// Errors: cancelled.
  task<result<int>> next();

 private:
  sigset_t newly_blocked_{};
  file_descriptor fd_;
};

}  // namespace adverb
