#include "host_link.hpp"

#include <poll.h>
#include <sys/timerfd.h>

#include <cerrno>

namespace adverb::detail {

host_link::host_link(backend& kernel)
    : wakeup_(wakeup::create().value()),
      alarm_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (!alarm_) throw exception{error::from_errno(errno, "create a timerfd")};
  fd_ = kernel.descriptor_for_host(wakeup_.fd());
  alarm_watch_.start(alarm_.get(), POLLIN);
  signal();
}

void host_link::signal_by(time_point deadline) noexcept {
  // Timeouts mostly move later. One early alarm costs less than a system call for each.
  if (alarm_time_ && *alarm_time_ <= deadline) return;
  alarm_time_ = deadline;
  const std::chrono::nanoseconds since_boot = deadline.time_since_epoch();
  itimerspec setting{};
  setting.it_value.tv_sec = since_boot / std::chrono::seconds{1};
  setting.it_value.tv_nsec = (since_boot % std::chrono::seconds{1}).count();
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

// Setting the timerfd again resets it, so there is no need to read it.
void host_link::on_alarm(poll_events /*events*/) noexcept { alarm_time_.reset(); }

}  // namespace adverb::detail
