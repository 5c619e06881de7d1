#include <adverb/runtime/internal/watch.hpp>

#include <utility>

#include "event_loop.hpp"

namespace adverb::detail {

void watch::start(int fd, poll_events wanted) {
  stop();
  on_added(event_loop::current().kernel().add_watch(fd, wanted, on_ready_));
}

void watch::start_weak(int fd, poll_events wanted) {
  stop();
  on_added(event_loop::current().kernel().add_weak_watch(fd, wanted, on_ready_));
}

void watch::on_added(std::uint32_t ticket) noexcept {
  ticket_ = ticket;
  loop_ = &event_loop::current();
  on_shutdown_.enable();
  scheduler::current().notify_host();
}

void watch::stop() noexcept {
  if (!active()) return;
  event_loop& loop = *std::exchange(loop_, nullptr);
  on_shutdown_.disable();
  if (loop.is_inherited()) return;
  expects(&loop == &event_loop::current(),
          "a handle is closed on the thread of its reactor, or after that reactor is gone");
  loop.kernel().remove_watch(ticket_);
}

}  // namespace adverb::detail
