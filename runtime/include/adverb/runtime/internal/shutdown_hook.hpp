#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>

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

}  // namespace adverb::detail
