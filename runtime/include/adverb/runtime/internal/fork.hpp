#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/error.hpp>

#include <cstdint>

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
  ~fork_hook();

 private:
  friend intrusive_list<fork_hook>;
  static void run_all_in_child() noexcept;

  callback<> action_;
};

/// Remembers the process that made it.
class process_stamp {
 public:
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != current_generation(); }

 private:
  /// Each child has a higher one than its parent.
  static std::uint32_t current_generation() noexcept;

  std::uint32_t generation_ = current_generation();
};

/// What a handle gives in a child of the process that made it.
[[nodiscard]] error inherited_error(literal operation = "") noexcept;

}  // namespace adverb::detail
