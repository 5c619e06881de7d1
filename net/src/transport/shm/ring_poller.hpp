#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/poller.hpp>

#include <cstddef>
#include <vector>

namespace adverb::detail::shm {

class ring_link;

/// Looks at one reactor's shared-memory links in every turn, but only at those that are awake. One
/// that sleeps costs nothing, and its peer wakes it with a system call.
class ring_poller final : public poller, public counted {
 public:
  static counted_ptr<ring_poller> for_this_reactor();

  ring_poller();
  ~ring_poller() override;

  /// Makes room for a link, so that waking it needs no memory.
  void add_link();
  void remove_link() noexcept { --links_; }
  void watch(ring_link& link) noexcept;
  void forget(const ring_link& link) noexcept;

  bool poll() noexcept override;
  void arm() noexcept override;

 private:
  [[gnu::noinline]] void report_both(std::size_t index) noexcept;
  [[gnu::noinline]] void retire_idle() noexcept;

  /// The most recently used come last. A link that has gone leaves a null, since a report can
  /// destroy any.
  std::vector<ring_link*> awake_;
  std::size_t links_ = 0;
  std::size_t looks_ = 0;
};

}  // namespace adverb::detail::shm
