#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>

namespace adverb::detail {

/// Lets an object outlive its reactor: a dying reactor, having joined its tasks, evicts whatever
/// still resides on it, and the object then lets go of everything that belongs to the reactor.
class resident : public list_node {
 public:
  explicit resident(callback<> on_eviction) noexcept : on_eviction_(on_eviction) {}

  /// Joins this thread's reactor.
  void move_in() noexcept;
  void move_out() noexcept { unlink(); }
  void evict() const { on_eviction_(); }

 private:
  callback<> on_eviction_;
};

}  // namespace adverb::detail
