#include <adverb/runtime/internal/watch.hpp>

#include <utility>

#include "event_loop.hpp"

namespace adverb::detail {

void watch::start(int fd, poll_events wanted) {
  stop();
  backend& kernel = event_loop::current().kernel();
  on_added(kernel, kernel.add_watch(fd, wanted, on_ready_));
}

void watch::start_weak(int fd, poll_events wanted) {
  stop();
  backend& kernel = event_loop::current().kernel();
  on_added(kernel, kernel.add_weak_watch(fd, wanted, on_ready_));
}

void watch::on_added(backend& kernel, std::uint32_t ticket) noexcept {
  ticket_ = ticket;
  backend_ = &kernel;
  on_shutdown_.enable();
  scheduler::current().notify_host();
}

void watch::stop() noexcept {
  if (!active()) return;
  expects(backend_ == &event_loop::current().kernel(),
          "a handle is closed on the thread of its reactor, or after that reactor is gone");
  on_shutdown_.disable();
  std::exchange(backend_, nullptr)->remove_watch(ticket_);
}

}  // namespace adverb::detail
