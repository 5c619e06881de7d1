#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/error.hpp>

namespace adverb::detail {

/// Lets an object outlive its reactor. A reactor's destructor, having joined its tasks, runs the
/// hooks that are enabled, and each object then lets go of everything that belongs to the reactor.
class shutdown_hook : public list_node {
 public:
  explicit shutdown_hook(callback<> action) noexcept : action_(action) {}

  /// Registers with this thread's reactor.
  void enable() noexcept;
  void disable() noexcept { unlink(); }
  void run() const { action_(); }

 private:
  callback<> action_;
};

/// Why the handles of this thread's reactor fail, for a `shutdown_hook` to pass on.
[[nodiscard]] error shutdown_reason() noexcept;

/// Lets a connection close in order before its reactor goes. The reactor's destructor, having
/// joined its tasks, calls each hook that is enabled, and then runs on until all are disabled.
class closing_hook : public list_node {
 public:
  explicit closing_hook(callback<> begin_closing) noexcept : begin_closing_(begin_closing) {}

  /// Registers with this thread's reactor.
  void enable() noexcept;
  /// The same for a connection that no task can use, and that one may be waiting to see end: it is
  /// called before the tasks are joined.
  void enable_early() noexcept;
  void disable() noexcept { unlink(); }
  void run() const { begin_closing_(); }

 private:
  callback<> begin_closing_;
};

}  // namespace adverb::detail
