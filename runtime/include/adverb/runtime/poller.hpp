#pragma once

#include <adverb/runtime/detail/pinned.hpp>

namespace adverb {

class poller;

namespace detail {
class event_loop;
/// Adds a poller that runs before the other pollers, because it produces work for them.
void add_feeding_poller(poller& source);
}  // namespace detail

/// A source of work, such as a CQ, that a reactor polls in every iteration without a system call.
/// Add a poller with `reactor::add_poller`. Destroying the poller removes it from the reactor.
///
/// Before the reactor sleeps, it arms every poller and then polls each of them once more.
class poller : detail::pinned {
 public:
  virtual ~poller();

  /// Does a bounded amount of work. Returns true if there was any work to do.
  virtual bool poll() noexcept = 0;
  /// Called before the reactor sleeps. After this call, new work must wake the reactor, either
  /// through a file descriptor that a coroutine is awaiting or through the reactor's mailbox.
  virtual void arm() noexcept = 0;
  /// Called when the reactor is awake again, so that new work no longer has to wake it.
  virtual void disarm() noexcept {}

 private:
  friend detail::event_loop;
  detail::event_loop* loop_ = nullptr;
  poller* next_in_loop_ = nullptr;
};

}  // namespace adverb
