#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/poller.hpp>

#include <cstddef>

namespace adverb::detail::shm {

class ring_link;

/// Looks at one reactor's shared-memory links in every turn, but only at those that are awake. One
/// that sleeps costs nothing, and its peer wakes it with a system call.
class ring_poller final : public poller, public counted {
 public:
  static counted_ptr<ring_poller> for_this_reactor();

  ring_poller();
  ~ring_poller() override;

  void watch(ring_link& link) noexcept;

  bool poll() noexcept override;
  void arm() noexcept override;

 private:
  void report(intrusive_list<ring_link>& changed) noexcept;
  /// Puts the idle links to sleep, apart from the first `spared`.
  void retire_idle(std::size_t spared) noexcept;

  intrusive_list<ring_link> awake_;
  std::size_t looks_ = 0;
};

}  // namespace adverb::detail::shm
