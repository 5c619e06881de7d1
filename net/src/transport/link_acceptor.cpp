#include "link_acceptor.hpp"

#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>

namespace adverb::detail {
namespace {

constexpr literal accepting = "accept a connection";
constexpr std::chrono::milliseconds pause_for_newcomers{5};
constexpr std::chrono::milliseconds pause_after_failure{50};

}  // namespace

link_acceptor::link_acceptor(file_descriptor listening, accept_queue& arrivals)
    : link_greeter(arrivals), socket_(std::move(listening)) {
  static_cast<void>(restore_spare());
  watch_.start_weak(socket_.get(), POLLIN);
}

void link_acceptor::admit() noexcept {
  for (int left = 64; queue_has_room(); --left) {
    // Peers that are refused take no room, so a flood of them would never end this loop.
    if (left == 0) return retry_.start(now());
    const result<bool> taken = take_next();
    if (taken == errc::out_of_resources) {
      if (!handle_shortage(taken.error())) return;
    } else if (!taken) {
      return retry_.start(deadline_after(pause_after_failure));
    } else {
      stalled_since_.reset();
      if (!*taken) return backlog_since_.reset();
    }
  }
}

result<bool> link_acceptor::take_next() {
  if (!backlog_since_) backlog_since_ = now();
  if (!next_) {
    static_cast<void>(restore_spare());
    result<bool> accepted = accept_next();
    if (!accepted || !*accepted) return accepted;
  }
  if (!can_greet()) return shortage::of(resource::handshakes, accepting);
  if (const result<void> room = arrivals().check_room_beside_newcomers(); !room)
    return room.error();
  const time_point evictable_at = end_of_grace(next_, *backlog_since_);
  result<link_ends> ends = or_out_of_memory(accepting, [this] { return make_link(next_); });
  if (ends == errc::out_of_resources) return ends.error().with_operation(accepting);
  next_ = {};
  if (ends) {
    greet(std::move(*ends), evictable_at);
  } else if (ends != errc::disconnected && ends != errc::permission_denied) {
    arrivals().shortages->report(ends.error());
  }
  return true;
}

result<bool> link_acceptor::accept_next() noexcept {
  next_ = file_descriptor{::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (next_) return true;
  const int number = errno;
  // The kernel looks for a descriptor first, and for a peer only then.
  if (number == EAGAIN || !is_readable(socket_)) return false;
  return error::from_errno(number, accepting);
}

bool link_acceptor::handle_shortage(const error& failure) noexcept {
  accept_queue& queue = arrivals();
  const resource lacking = shortage::lacking_in(failure);
  queue.shortages->report(failure);
  if (!stalled_since_) stalled_since_ = now();

  if (lacking != resource::file_size) {
    if (queue.evict_silent(lacking)) return true;
    const bool may_end = !queue.newcomers.empty() || (next_ && waits_out(next_, lacking));
    // The bound is against a stream of newcomers on the listener's other transports.
    if (may_end && now() < *stalled_since_ + 2 * greeting_grace) {
      retry_.start(deadline_after(pause_for_newcomers));
      return false;
    }
  }
  if (next_) {
    refuse(next_, lacking);
    next_ = {};
    return true;
  }
  // Its greeting is read as usual, since an inquiry needs another answer than a request.
  spare_ = {};
  if (accept_next().value_or(false)) return true;
  static_cast<void>(restore_spare());
  retry_.start(deadline_after(pause_after_failure));
  return false;
}

result<void> link_acceptor::restore_spare() noexcept {
  if (!spare_) spare_ = file_descriptor{::eventfd(0, EFD_CLOEXEC)};
  if (spare_) return {};
  return error::from_errno(errno, accepting);
}

void link_acceptor::leave_to_parent() noexcept {
  socket_ = {};
  next_ = {};
}

void link_acceptor::on_departure() noexcept {
  static_cast<void>(restore_spare());
  // Not from here, where evicting could destroy a link that is being reported on.
  if (retry_.running()) retry_.start(now());
}

void link_acceptor::on_connection(poll_events events) noexcept {
  if ((events & poll_refused) != 0) return arrivals().end(shortage::of(resource::epoll_watches));
  admit();
}

}  // namespace adverb::detail
