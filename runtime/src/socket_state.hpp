#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/task.hpp>

#include <poll.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace adverb::detail {

/// A socket's descriptor, and the coroutines that wait for it to be ready.
class socket_state : pinned {
 public:
  enum class direction : bool { in, out };

  explicit socket_state(file_descriptor fd) noexcept : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  file_descriptor release() noexcept {
    watch_.stop();
    on_ready(POLLHUP);
    return std::move(fd_);
  }

  void mark_listening() noexcept { listening_ = true; }

  /// After a short read, the next would only say EAGAIN until the kernel reports more. But an end
  /// that came with the data is reported only once.
  void note_short_read() noexcept { emptied_ = !ending_; }

  /// Repeats the non-blocking system call `call(fd)` until it does not have to wait.
  template <class Call>
  static task<result<std::size_t>> retry(std::shared_ptr<socket_state> self, direction way,
                                         literal operation, Call call) {
    const activity doing{operation};
    co_await describe_as{doing};
    const bool stopped = co_await stop_requested();
    if (stopped) co_return error{errc::cancelled, operation};
    if (!self->user_) self->user_.emplace();
    if (self->user_->is_inherited()) co_return inherited_error(operation);
    while (self->fd_) {
      if (way == direction::out || !self->emptied_ || !self->watch_.active()) {
        const auto outcome = call(self->fd());
        if (outcome >= 0) co_return static_cast<std::size_t>(outcome);
        if (errno != EAGAIN) co_return error::from_errno(errno, operation);
      }

      if (!self->watch_.active()) self->start_watch();
      event& ready = way == direction::in ? self->readable_ : self->writable_;
      ready.reset();
      const result<void> waited = co_await ready.wait();
      if (!waited) co_return waited.error().with_operation(operation);
      if (self->watch_refused_) co_return shortage::of(resource::epoll_watches, operation);
    }
    co_return error{errc::closed, operation};
  }

 private:
  void start_watch() {
    watch_refused_ = false;
    if (listening_) return watch_.start_weak(fd(), POLLIN);
    watch_.start(fd(), POLLIN | POLLOUT | POLLRDHUP);
  }

  void on_ready(poll_events events) noexcept {
    watch_refused_ = (events & poll_refused) != 0;
    if (watch_refused_) watch_.stop();
    ending_ = ending_ || (events & ~poll_events{POLLIN | POLLOUT}) != 0;
    if ((events & ~poll_events{POLLOUT}) != 0) {
      emptied_ = false;
      readable_.set();
    }
    if ((events & ~poll_events{POLLIN}) != 0) writable_.set();
  }

  file_descriptor fd_;
  /// The process that first awaited it. Until then it may be shared, as by a server that forks.
  std::optional<process_stamp> user_;
  bool emptied_ = false;
  bool ending_ = false;
  bool listening_ = false;
  bool watch_refused_ = false;
  event readable_;
  event writable_;
  watch watch_{callback<poll_events>::to<&socket_state::on_ready>(this)};
};

}  // namespace adverb::detail
