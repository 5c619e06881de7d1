#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/error.hpp>

#include <liburing.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "backend.hpp"

namespace adverb::detail {
namespace {

io_uring open_ring(unsigned task_work_mode) {
  constexpr unsigned submission_entries = 64;
  io_uring_params parameters{};
  parameters.flags =
      task_work_mode | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_CQSIZE;
  parameters.cq_entries = 1024;
  io_uring ring{};
  const int status = io_uring_queue_init_params(submission_entries, &ring, &parameters);
  if (status == 0) return ring;
  const error failure = error::from_errno(-status, "set up io_uring");
  throw exception{failure.with_remedy(
      failure == errc::out_of_resources
          ? "raise the limit on open files (ulimit -n) or on locked memory (ulimit -l)"
          : "adverb needs Linux 6.1 or later, with io_uring allowed by "
            "kernel.io_uring_disabled and by any seccomp profile")};
}

/// Watches descriptors with multishot polls. It lends the kernel no memory, so a watch can end at
/// any moment: a report that comes late names a generation that is gone.
class io_uring_backend final : public backend {
 public:
  // With deferred work the kernel never interrupts a spinning reactor, and raises a flag instead.
  io_uring_backend() : ring_(open_ring(IORING_SETUP_DEFER_TASKRUN)) {}
  ~io_uring_backend() override { io_uring_queue_exit(&ring_); }

  std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) override {
    if (free_tickets_.empty()) {
      free_tickets_.push_back(static_cast<std::uint32_t>(entries_.size()));
      entries_.push_back({.on_ready = on_ready});
    }
    const std::uint32_t ticket = free_tickets_.back();
    free_tickets_.pop_back();
    entries_[ticket] = {on_ready, fd, wanted, entries_[ticket].generation, true};
    start_poll(ticket);
    return ticket;
  }

  void remove_watch(std::uint32_t ticket) noexcept override {
    cancel_poll(ticket);
    entries_[ticket].watched = false;
    free_tickets_.push_back(ticket);
  }

  bool reap() override {
    const bool entered =
        io_uring_sq_ready(&ring_) > 0 || flagged(IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
    return (entered || io_uring_cq_ready(&ring_) > 0) && take_reports(entered);
  }

  /// Out of line, so that an idle turn pays only for the checks above.
  [[gnu::noinline]] bool take_reports(bool enter) {
    if (enter) io_uring_submit_and_get_events(&ring_);
    const unsigned count = std::min(io_uring_cq_ready(&ring_), reports_per_reap);
    for (unsigned i = 0; i < count; ++i) {
      io_uring_cqe* next = nullptr;
      io_uring_peek_cqe(&ring_, &next);
      const report taken{next->user_data, next->res, (next->flags & IORING_CQE_F_MORE) == 0};
      io_uring_cqe_seen(&ring_, next);
      dispatch(taken);
    }
    return true;
  }

  void sleep(std::optional<time_point> deadline) override {
    __kernel_timespec timeout{};
    if (deadline) {
      const duration left = std::clamp(*deadline - now(), duration::zero(), longest_sleep);
      timeout.tv_sec = left / std::chrono::seconds{1};
      timeout.tv_nsec = std::chrono::nanoseconds{left % std::chrono::seconds{1}}.count();
    }
    io_uring_cqe* first = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &first, 1, deadline ? &timeout : nullptr, nullptr);
  }

  [[nodiscard]] time_point now() const noexcept override {
    return std::chrono::steady_clock::now();
  }

  /// Moves to a ring without deferred work. That would signal `eventfd` from inside the wake-up of
  /// a watched descriptor, and one eventfd can't signal another there: the kernel puts the signal
  /// off for an RCU grace period, which is milliseconds.
  void notify_through(int eventfd) override {
    io_uring next = open_ring(IORING_SETUP_COOP_TASKRUN);
    if (const int status = io_uring_register_eventfd(&next, eventfd); status < 0) {
      io_uring_queue_exit(&next);
      throw exception{error::from_errno(-status, "register an eventfd")};
    }
    for_each_watch(&io_uring_backend::cancel_poll);
    io_uring_queue_exit(&ring_);
    ring_ = next;
    for_each_watch(&io_uring_backend::start_poll);
  }

 private:
  /// The kernel adds the time to a timeout, and one that overflows ends at once.
  static constexpr duration longest_sleep = std::chrono::hours{24};
  static constexpr unsigned reports_per_reap = 128;
  static constexpr std::uint64_t ignored_tag = ~std::uint64_t{1};

  struct entry {
    callback<poll_events> on_ready;
    int fd = -1;
    poll_events wanted = 0;
    std::uint32_t generation = 0;
    bool watched = false;
  };

  struct report {
    std::uint64_t tag;
    int outcome;
    bool last;
  };

  [[nodiscard]] bool flagged(unsigned flags) const noexcept {
    return (IO_URING_READ_ONCE(*ring_.sq.kflags) & flags) != 0;
  }

  [[nodiscard]] std::uint64_t tag_of(std::uint32_t ticket) const noexcept {
    return std::uint64_t{entries_[ticket].generation} << 32U | ticket;
  }

  io_uring_sqe& next_submission() noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) io_uring_submit(&ring_);
    io_uring_sqe* const submission = io_uring_get_sqe(&ring_);
    expects(submission != nullptr, "a reactor is used only by the thread that made it");
    return *submission;
  }

  void start_poll(std::uint32_t ticket) noexcept {
    io_uring_sqe& poll = next_submission();
    io_uring_prep_poll_multishot(&poll, entries_[ticket].fd, entries_[ticket].wanted);
    io_uring_sqe_set_data64(&poll, tag_of(ticket));
  }

  void cancel_poll(std::uint32_t ticket) noexcept {
    io_uring_sqe& cancel = next_submission();
    io_uring_prep_cancel64(&cancel, tag_of(ticket), 0);
    io_uring_sqe_set_data64(&cancel, ignored_tag);
    ++entries_[ticket].generation;
    // A poll keeps its file open, so the caller's close would free no port and send no FIN until
    // the cancellation has run. The kernel runs only so much deferred work in one call.
    io_uring_submit_and_get_events(&ring_);
    for (std::size_t tries = entries_.size(); tries > 0 && flagged(IORING_SQ_TASKRUN); --tries) {
      io_uring_get_events(&ring_);
    }
  }

  void for_each_watch(void (io_uring_backend::*action)(std::uint32_t) noexcept) noexcept {
    for (std::uint32_t ticket = 0; ticket < entries_.size(); ++ticket) {
      if (entries_[ticket].watched) (this->*action)(ticket);
    }
  }

  void dispatch(report taken) {
    const auto ticket = static_cast<std::uint32_t>(taken.tag);
    if (taken.tag == ignored_tag || taken.tag != tag_of(ticket)) return;
    const int failure = taken.outcome == -EBADF ? POLLNVAL : POLLERR;
    const auto events = static_cast<poll_events>(taken.outcome >= 0 ? taken.outcome : failure);
    // A full ring ends a multishot poll. A failed descriptor would report for ever if polled again.
    if (taken.last && (events & (POLLERR | POLLNVAL)) == 0) start_poll(ticket);
    const callback<poll_events> on_ready = entries_[ticket].on_ready;
    on_ready(events);
  }

  io_uring ring_;
  std::vector<entry> entries_;
  std::vector<std::uint32_t> free_tickets_;
};

}  // namespace

std::unique_ptr<backend> make_io_uring_backend() { return std::make_unique<io_uring_backend>(); }

}  // namespace adverb::detail
