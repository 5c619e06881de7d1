#include <adverb/runtime/event.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/stop.hpp>

#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <array>
#include <bit>
#include <thread>

#include "backend.hpp"

namespace adverb::detail {
namespace {

/// How the kernel runs the work that completes a request, best first. With deferred work it never
/// interrupts a spinning reactor, and raises a flag instead.
constexpr std::array<unsigned, 3> task_work_modes{
    IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SINGLE_ISSUER |
        IORING_SETUP_TASKRUN_FLAG,                          // Linux 6.1
    IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG,  // Linux 5.19
    0};

/// Whether a request ended for a reason of the ring's, which says nothing of its descriptor.
bool is_passing(int outcome) noexcept {
  return outcome == -ECANCELED || outcome == -EINTR || outcome == -EAGAIN;
}

/// Takes the first mode that the kernel knows.
io_uring open_ring(std::span<const unsigned> modes) {
  constexpr unsigned submission_entries = 64;
  io_uring ring{};
  int status = -EINVAL;
  for (; status == -EINVAL && !modes.empty(); modes = modes.subspan(1)) {
    io_uring_params parameters{.cq_entries = 1024, .flags = modes.front() | IORING_SETUP_CQSIZE};
    status = io_uring_queue_init_params(submission_entries, &ring, &parameters);
  }
  // Multishot polls have no flag of their own, and came with this one.
  if (status == 0 && (ring.features & IORING_FEAT_RSRC_TAGS) != 0) return ring;
  if (status == 0) io_uring_queue_exit(&ring);

  constexpr literal operation = "set up io_uring";
  // The rings count as locked memory.
  if (status == -ENOMEM) {
    const error failure = shortage::from_pinning(ENOMEM, operation);
    if (shortage::lacking_in(failure) == resource::locked_memory) throw exception{failure};
  }
  const error failure = error::from_errno(status == 0 ? ENOSYS : -status, operation);
  if (failure == errc::out_of_resources) throw exception{failure};
  throw exception{failure.with_remedy(
      "it needs Linux 5.15 or later, and must be allowed by kernel.io_uring_disabled and by any "
      "seccomp profile")};
}

bool file_size_is_limited() noexcept {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/// Watches descriptors with multishot polls. For those it lends the kernel no memory, so a watch
/// can end at any moment.
class io_uring_backend final : public backend {
 public:
  io_uring_backend() : ring_(open_ring(task_work_modes)) {}
  ~io_uring_backend() override {
    on_fork_.disable();
    io_uring_queue_exit(&ring_);
  }

  std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) override {
    const std::uint32_t ticket = watches_.add(fd, wanted, on_ready);
    start_poll(ticket);
    return ticket;
  }

  /// A poll keeps its file open, and a dead process's ring goes some milliseconds after the
  /// process. epoll keeps no file open, so the ring polls an epoll instance that has the
  /// descriptor.
  std::uint32_t add_weak_watch(int fd, poll_events wanted,
                               callback<poll_events> on_ready) override {
    if (!relay_is_watched_) {
      add_watch(relay_.get(), POLLIN, callback<poll_events>::to<&io_uring_backend::relay>(this));
      relay_is_watched_ = true;
    }
    const std::uint32_t ticket = watches_.add(fd, wanted, on_ready);
    epoll_event interest{.events = wanted | EPOLLET, .data = {.u64 = watches_.tag_of(ticket)}};
    if (::epoll_ctl(relay_.get(), EPOLL_CTL_ADD, fd, &interest) == 0) {
      watches_.mark_relayed(ticket);
    } else {
      start_poll(ticket);
    }
    return ticket;
  }

  void remove_watch(std::uint32_t ticket) noexcept override {
    if (watches_[ticket].relayed) {
      ::epoll_ctl(relay_.get(), EPOLL_CTL_DEL, watches_[ticket].fd, nullptr);
    } else {
      cancel_poll(ticket);
    }
    watches_.remove(ticket);
  }

  bool reap() override {
    const bool entered =
        io_uring_sq_ready(&ring_) > 0 || flagged(IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
    return (entered || io_uring_cq_ready(&ring_) > 0) && take_reports(entered);
  }

  void sleep(std::optional<time_point> deadline) override {
    if (deadline && !alarm_) set_alarm(*deadline);
    if (!deadline || *alarm_ <= *deadline) {
      io_uring_submit_and_wait(&ring_, 1);
      return;
    }
    auto timeout = time_until<__kernel_timespec>(*deadline);
    io_uring_cqe* first = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &first, 1, &timeout, nullptr);
  }

  task<result<std::size_t>> perform(file_request request) override {
    constexpr std::array opcodes{IORING_OP_READ, IORING_OP_WRITE, IORING_OP_FSYNC};
    promise_base* const self = co_await this_promise{};
    file_outcome outcome;
    io_uring_sqe& submission = next_submission();
    io_uring_prep_rw(opcodes[static_cast<std::size_t>(request.action)], &submission, request.fd,
                     request.bytes.data(), static_cast<unsigned>(request.bytes.size()),
                     request.offset);
    // Past the limit, the thread that writes gets SIGXFSZ. The kernel's workers block it.
    if (request.action == file_request::verb::write && file_size_is_limited()) {
      io_uring_sqe_set_flags(&submission, IOSQE_ASYNC);
    }
    io_uring_sqe_set_data64(&submission, file_bit | std::bit_cast<std::uintptr_t>(&outcome));
    ++files_in_flight_;
    {
      const stop_boundary unstoppable{*self, duration::max()};
      static_cast<void>(co_await outcome.arrived.wait());
    }
    if (outcome.value >= 0) co_return static_cast<std::size_t>(outcome.value);
    if (!is_passing(outcome.value)) co_return error::from_errno(-outcome.value, "");
    // The kernel cancels a request if it can't start a worker for it, as when signals keep coming.
    // That could happen to every repeat on the ring, but not on the pool, which takes no signals.
    co_return co_await perform_on_pool(request);
  }

  /// Moves to a ring without deferred work. That would signal `eventfd` from inside the wake-up of
  /// a watched descriptor, and one eventfd can't signal another there: the kernel puts the signal
  /// off for an RCU grace period, which is milliseconds.
  int descriptor_for_host(int eventfd) override {
    io_uring next = open_ring(std::span{task_work_modes}.subspan(1));
    int status = -EINTR;
    while (status == -EINTR) status = io_uring_register_eventfd(&next, eventfd);
    if (status < 0) {
      io_uring_queue_exit(&next);
      throw exception{error::from_errno(-status, "register an eventfd")};
    }
    for_each_watch(&io_uring_backend::cancel_poll);
    while (files_in_flight_ > 0) {
      sleep(std::nullopt);
      take_reports(true);
    }
    io_uring previous = std::exchange(ring_, next);
    io_uring_queue_exit(&previous);
    alarm_.reset();
    for_each_watch(&io_uring_backend::start_poll);
    return eventfd;
  }

  [[nodiscard]] backend_info describe() const override {
    backend_info info{backend_kind::io_uring, {"multishot_poll"}};
    if ((ring_.flags & IORING_SETUP_COOP_TASKRUN) != 0) info.features.emplace_back("coop_taskrun");
    if ((ring_.flags & IORING_SETUP_DEFER_TASKRUN) != 0)
      info.features.emplace_back("defer_taskrun");
    return info;
  }

 private:
  static constexpr unsigned reports_per_reap = 128;
  /// Marks a tag as the address of a `file_outcome`. Alone, it marks a report to ignore.
  static constexpr std::uint64_t file_bit = std::uint64_t{1} << 63U;
  static constexpr std::uint64_t alarm_tag = file_bit + 1;

  struct file_outcome {
    event arrived;
    int value = 0;
  };

  struct report {
    std::uint64_t tag;
    int outcome;
    bool last;
  };

  void leave_to_parent() noexcept {
    if (ring_.ring_fd >= 0) io_uring_queue_exit(&ring_);
    ring_.ring_fd = -1;
    relay_ = {};
  }

  [[nodiscard]] bool flagged(unsigned flags) const noexcept {
    return (IO_URING_READ_ONCE(*ring_.sq.kflags) & flags) != 0;
  }

  /// Out of line, so that an idle turn pays only for the checks in `reap`.
  [[gnu::noinline]] bool take_reports(bool enter) {
    if (enter) io_uring_submit_and_get_events(&ring_);
    const unsigned count = std::min(io_uring_cq_ready(&ring_), reports_per_reap);
    for (unsigned i = 0; i < count; ++i) {
      io_uring_cqe* next = nullptr;
      io_uring_peek_cqe(&ring_, &next);
      const report taken{next->user_data, next->res, (next->flags & IORING_CQE_F_MORE) == 0};
      io_uring_cqe_seen(&ring_, next);
      if (taken.tag == alarm_tag) {
        alarm_.reset();
      } else if (taken.tag > file_bit) {
        finish_file(*std::bit_cast<file_outcome*>(taken.tag & ~file_bit), taken.outcome);
      } else if (const std::optional<std::uint32_t> ticket = watches_.ticket_for(taken.tag)) {
        dispatch(*ticket, taken);
      }
    }
    return true;
  }

  void finish_file(file_outcome& outcome, int value) noexcept {
    --files_in_flight_;
    outcome.value = value;
    outcome.arrived.set();
  }

  void dispatch(std::uint32_t ticket, report taken) {
    // Our own cancellations match no ticket. A new poll reports what the old one missed.
    if (is_passing(taken.outcome) || taken.outcome == -ENOMEM) return start_poll(ticket);
    const int failure = taken.outcome == -EBADF ? POLLNVAL : POLLERR;
    const auto events = static_cast<poll_events>(taken.outcome >= 0 ? taken.outcome : failure);
    // A full ring ends a multishot poll. A failed descriptor would report for ever if polled again.
    if (taken.last && (events & (POLLERR | POLLNVAL)) == 0) start_poll(ticket);
    watches_.report(ticket, events);
  }

  void relay(poll_events /*events*/) {
    constexpr int batch = 16;
    std::array<epoll_event, batch> ready{};
    for (int count = batch; count == batch;) {
      count = std::max(::epoll_wait(relay_.get(), ready.data(), batch, 0), 0);
      for (const epoll_event& each : std::span{ready}.first(static_cast<std::size_t>(count))) {
        if (const auto ticket = watches_.ticket_for(each.data.u64))
          watches_.report(*ticket, each.events);
      }
    }
  }

  /// The callers can't fail, so this waits out a kernel that is short of memory.
  [[gnu::cold]] void make_room() noexcept {
    for (;;) {
      const int status = io_uring_submit(&ring_);
      if (status != -EAGAIN && status != -ENOMEM && status != -EINTR) return;
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
  }

  io_uring_sqe& next_submission() noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) make_room();
    io_uring_sqe* const submission = io_uring_get_sqe(&ring_);
    expects(submission != nullptr, "a reactor is used only by the thread that made it");
    return *submission;
  }

  /// A wait with a timeout starts and cancels a kernel timer. Deadlines mostly stay or move later,
  /// so one timeout request that is left standing serves many sleeps.
  void set_alarm(time_point deadline) noexcept {
    alarm_ = deadline;
    alarm_delay_ = time_until<__kernel_timespec>(deadline);
    io_uring_sqe& timeout = next_submission();
    io_uring_prep_timeout(&timeout, &alarm_delay_, 0, 0);
    io_uring_sqe_set_data64(&timeout, alarm_tag);
  }

  void start_poll(std::uint32_t ticket) noexcept {
    io_uring_sqe& poll = next_submission();
    io_uring_prep_poll_multishot(&poll, watches_[ticket].fd, watches_[ticket].wanted);
    io_uring_sqe_set_data64(&poll, watches_.tag_of(ticket));
  }

  void cancel_poll(std::uint32_t ticket) noexcept {
    io_uring_sqe& cancel = next_submission();
    io_uring_prep_cancel64(&cancel, watches_.tag_of(ticket), 0);
    io_uring_sqe_set_data64(&cancel, file_bit);
    watches_.renew_tag(ticket);
    // A poll keeps its file open, so the caller's close would free no port and send no FIN until
    // the cancellation has run. The kernel runs only so much deferred work in one call.
    io_uring_submit_and_get_events(&ring_);
    for (std::size_t tries = watches_.size(); tries > 0 && flagged(IORING_SQ_TASKRUN); --tries) {
      io_uring_get_events(&ring_);
    }
  }

  void for_each_watch(void (io_uring_backend::*action)(std::uint32_t) noexcept) noexcept {
    for (std::uint32_t ticket = 0; ticket < watches_.size(); ++ticket) {
      if (watches_[ticket].watched && !watches_[ticket].relayed) (this->*action)(ticket);
    }
  }

  io_uring ring_;
  watch_table watches_;
  std::size_t files_in_flight_ = 0;
  std::optional<time_point> alarm_;
  __kernel_timespec alarm_delay_{};
  file_descriptor relay_{::epoll_create1(EPOLL_CLOEXEC)};
  bool relay_is_watched_ = false;
  fork_hook on_fork_{callback<>::to<&io_uring_backend::leave_to_parent>(this)};
};

}  // namespace

std::unique_ptr<backend> make_io_uring_backend() { return std::make_unique<io_uring_backend>(); }

}  // namespace adverb::detail
