#pragma once

#include <adverb/runtime/detail/pinned.hpp>

namespace adverb {

class poller;

namespace detail {
class event_loop;
/// Adds a poller ahead of the others, because what it finds gives them work.
void add_feeding_poller(poller& source);
}  // namespace detail

/// A source of work that a reactor checks in every turn, without a system call, such as a
/// completion queue. Add one with `reactor::add_poller`; destroying it removes it.
///
/// Before the reactor sleeps it arms every poller and polls each once more.
class poller : detail::pinned {
 public:
  virtual ~poller();

  /// Does a bounded amount of work, and says whether there was any.
  virtual bool poll() noexcept = 0;
  /// From now on, new work must wake the reactor: through a descriptor that a coroutine awaits,
  /// or through the mailbox.
  virtual void arm() noexcept = 0;
  /// The reactor is awake again, and needs no waking.
  virtual void disarm() noexcept {}

 private:
  friend detail::event_loop;
  detail::event_loop* loop_ = nullptr;
  poller* next_in_loop_ = nullptr;
};

}  // namespace adverb
