// adverb inside a plain epoll loop.

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "embed/service.hpp"

namespace {

void run_in_epoll(const embed::settings& given) {
  const adverb::file_descriptor timer{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
  const timespec period{given.tick_interval.count() / 1000,
                        given.tick_interval.count() % 1000 * 1'000'000};
  const itimerspec schedule{period, period};
  ::timerfd_settime(timer.get(), 0, &schedule, nullptr);

  adverb::result<void> outcome;
  adverb::reactor reactor;
  const adverb::file_descriptor loop{::epoll_create1(EPOLL_CLOEXEC)};
  for (const int fd : {timer.get(), reactor.fd()}) {
    epoll_event wanted{.events = EPOLLIN, .data = {.fd = fd}};
    if (::epoll_ctl(loop.get(), EPOLL_CTL_ADD, fd, &wanted) != 0) {
      throw std::system_error{errno, std::generic_category(), "epoll_ctl"};
    }
  }

  const adverb::task_handle service =
      reactor.start(embed::listen_and_serve_echo(given),
                    [&outcome](adverb::result<void> served) { outcome = std::move(served); });
  while (!service.finished()) {
    epoll_event ready{};
    if (::epoll_wait(loop.get(), &ready, 1, -1) != 1)
      continue;  // The reactor's I/O can interrupt epoll_wait.
    if (ready.data.fd == reactor.fd()) {
      reactor.run_ready();
    } else if (std::uint64_t expired = 0; ::read(timer.get(), &expired, sizeof expired) > 0) {
      embed::tick();
    }
  }
  outcome.value();
}

}  // namespace

int main(int argc, char** argv) { return embed::main_with("epoll", run_in_epoll, argc, argv); }
