#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>
#include <adverb/runtime/internal/wakeup.hpp>

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

#include "backend.hpp"

namespace adverb::detail {
namespace {

/// Watches descriptors, edge-triggered. epoll takes each descriptor once, so its watches share
/// that.
class epoll_backend final : public backend {
 public:
  epoll_backend() {
    if (!epoll_) throw exception{error::from_errno(errno, "set up epoll")};
    // A reactor that can't even watch its mailbox would never wake.
    const wakeup probe = wakeup::create().value();
    if (!subscribe(EPOLL_CTL_ADD, probe.fd())) throw exception{watch_error(errno)};
    subscribe(EPOLL_CTL_DEL, probe.fd());
  }

  std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) override {
    // All that can run out of memory comes first, and `reap` then needs no more.
    due_.reserve(std::bit_ceil(due_.size() + (2 * tickets_.size()) + 2));
    decltype(tickets_) added{{fd, 0}};
    const std::uint32_t ticket = added.begin()->second = watches_.add(fd, wanted, on_ready);
    const bool shared = tickets_.contains(fd);
    tickets_.merge(added);
    if (subscribe(shared ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd)) return ticket;
    due_.push_back({watches_.tag_of(ticket), report_for_refusal(errno, wanted)});
    return ticket;
  }

  void remove_watch(std::uint32_t ticket) noexcept override {
    const int fd = watches_[ticket].fd;
    const auto [first, last] = tickets_.equal_range(fd);
    tickets_.erase(
        std::find_if(first, last, [ticket](const auto& each) { return each.second == ticket; }));
    watches_.remove(ticket);
    subscribe(tickets_.contains(fd) ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, fd);
  }

  bool reap() override {
    const int count = std::max(::epoll_wait(epoll_.get(), ready_.data(), reports_per_reap, 0), 0);
    for (const epoll_event& each : std::span{ready_}.first(static_cast<std::size_t>(count))) {
      const auto [first, last] = tickets_.equal_range(int{each.data.fd});
      for (auto next = first; next != last; ++next) {
        const poll_events events =
            each.events & (watches_[next->second].wanted | POLLERR | POLLHUP);
        if (events != 0) due_.push_back({watches_.tag_of(next->second), events});
      }
    }
    const bool worked = count > 0 || !due_.empty();
    // By index, as a callback may add watches.
    for (std::size_t i = 0; i < due_.size(); ++i) {
      if (const auto ticket = watches_.ticket_for(due_[i].tag))
        watches_.report(*ticket, due_[i].events);
    }
    due_.clear();
    return worked;
  }

  void sleep(std::optional<time_point> deadline) override {
    // Unlike epoll_wait, this counts in nanoseconds, and leaves the reports for `reap`.
    const auto timeout = time_until<timespec>(deadline.value_or(time_point::max()));
    pollfd any{.fd = epoll_.get(), .events = POLLIN};
    if (due_.empty()) ::ppoll(&any, 1, deadline ? &timeout : nullptr, nullptr);
  }

  task<result<std::size_t>> perform(file_request request) override {
    return perform_on_pool(request);
  }

  int descriptor_for_host(int eventfd) override {
    epoll_event wanted{.events = EPOLLIN | EPOLLET, .data = {.fd = eventfd}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, eventfd, &wanted) != 0) {
      throw exception{watch_error(errno)};
    }
    return epoll_.get();
  }

  [[nodiscard]] backend_info describe() const override { return {.kind = backend_kind::epoll}; }

 private:
  static constexpr int reports_per_reap = 128;

  struct due_report {
    std::uint64_t tag;
    poll_events events;
  };

  static error watch_error(int number) noexcept {
    constexpr literal operation = "watch a descriptor";
    if (number == ENOSPC) return shortage::of(resource::epoll_watches, operation, number);
    return error::from_errno(number, operation);
  }

  poll_events report_for_refusal(int number, poll_events wanted) noexcept {
    // epoll refuses a regular file, which is always ready.
    if (number == EPERM) return wanted;
    if (number == EBADF) return POLLNVAL;
    if (number != ENOSPC && number != ENOMEM) return POLLERR;
    shortages_.report(watch_error(number));
    return POLLERR | poll_refused;
  }
  void leave_to_parent() noexcept { epoll_ = {}; }

  bool subscribe(int change, int fd) noexcept {
    epoll_event wanted{.events = EPOLLET, .data = {.fd = fd}};
    const auto [first, last] = tickets_.equal_range(fd);
    for (auto next = first; next != last; ++next) wanted.events |= watches_[next->second].wanted;
    return ::epoll_ctl(epoll_.get(), change, fd, &wanted) == 0;
  }

  file_descriptor epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  watch_table watches_;
  std::multimap<int, std::uint32_t> tickets_;
  std::array<epoll_event, reports_per_reap> ready_{};
  std::vector<due_report> due_;
  shortage_log shortages_;
  fork_hook on_fork_{callback<>::to<&epoll_backend::leave_to_parent>(this)};
};

}  // namespace

std::unique_ptr<backend> make_epoll_backend() { return std::make_unique<epoll_backend>(); }

}  // namespace adverb::detail
