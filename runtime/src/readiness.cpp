#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/watch.hpp>
#include <adverb/runtime/readiness.hpp>

#include <poll.h>

#include <cerrno>

namespace adverb {
namespace {

struct first_report {
  void record(detail::poll_events reported) noexcept {
    events = reported;
    arrived.set();
  }

  event arrived;
  detail::poll_events events = 0;
};

task<result<void>> wait_until_ready(int fd, detail::poll_events wanted, literal operation) {
  const detail::activity doing{operation};
  co_await detail::describe_as{doing};
  first_report report;
  detail::watch watch{detail::callback<detail::poll_events>::to<&first_report::record>(&report)};
  watch.start(fd, wanted);
  const result<void> waited = co_await report.arrived.wait();
  if (!waited) co_return waited.error().with_operation(operation);
  if ((report.events & POLLNVAL) != 0) co_return error::from_errno(EBADF, operation);
  if ((report.events & detail::poll_refused) != 0)
    co_return detail::shortage::of(detail::resource::epoll_watches, operation);
  co_return {};
}

}  // namespace

task<result<void>> readable(int fd) { return wait_until_ready(fd, POLLIN, "wait to read"); }
task<result<void>> writable(int fd) { return wait_until_ready(fd, POLLOUT, "wait to write"); }

}  // namespace adverb
