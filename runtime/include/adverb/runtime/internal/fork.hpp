#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/process_stamp.hpp>
#include <adverb/runtime/error.hpp>

#include <memory>
#include <mutex>

// A child of `fork` shares sockets, shared memory and device queues with its parent. Before `fork`
// returns there, the child first runs every `fork_hook`, which cuts it off from all of those. It
// then runs the shutdown hooks of its thread's reactor, so that each inherited handle is in the
// state of one that has outlived its reactor.

namespace adverb::detail {

/// Calls back in each child of `fork`, whichever thread made it. The action must neither take a
/// lock, nor make or destroy a hook. Make it the last member, so that it lives only while the
/// others do.
class fork_hook : list_node {
 public:
  explicit fork_hook(callback<> action) noexcept;
  fork_hook(fork_hook&&) = delete;
  ~fork_hook() { disable(); }

  /// For a destructor that frees what the action touches, as another thread may fork meanwhile.
  void disable() noexcept;

 private:
  friend intrusive_list<fork_hook>;
  static void run_all_in_child() noexcept;

  callback<> action_;
};

/// Is unlocked in a child of `fork`, which does not have the thread that held it.
class fork_safe_mutex {
 public:
  void lock() { mutex_.lock(); }
  void unlock() noexcept { mutex_.unlock(); }

 private:
  void start_afresh() noexcept { std::construct_at(&mutex_); }

  std::mutex mutex_;
  fork_hook on_fork_{callback<>::to<&fork_safe_mutex::start_afresh>(this)};
};

/// While one lives, `fork` waits. For a library's calls on a thread that the program knows nothing
/// of, whose locks a child would find held for ever.
class fork_delay : pinned {
 public:
  fork_delay() noexcept;
  ~fork_delay();

  /// Lifts this thread's delay, if it has one, while it lives. For a call into the program, which
  /// may fork, or wait for a thread that does.
  class pause : pinned {
   public:
    pause() noexcept;
    ~pause();

   private:
    bool was_delaying_;
  };
};

/// What a handle gives in a child of the process that made it.
[[nodiscard]] error inherited_error(literal operation = "") noexcept;

}  // namespace adverb::detail
