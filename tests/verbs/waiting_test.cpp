#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <latch>
#include <thread>

#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

bool sleeps_in_its_backend(pid_t thread) {
  // The kernel names the system call only while the thread is blocked in it.
  std::ifstream state{fmt::format("/proc/self/task/{}/syscall", thread)};
  std::string call;
  state >> call;
  return call == std::to_string(reactor::current().backend().kind == backend_kind::io_uring
                                    ? SYS_io_uring_enter
                                    : SYS_ppoll);
}

/// A peer on a thread of its own, which sends each message only once the receiver is asleep.
struct waker {
  static constexpr std::size_t messages = 10;

  task<> run(std::string to) {
    queue_pair qp = must(co_await connect(to, usual_options()));
    is_connected = true;
    may_start.wait();
    for (std::size_t i = 0; i < messages; ++i) {
      co_await eventually([&] { return received == i && sleeps_in_its_backend(receiver); });
      must(co_await qp.send(registered_slice{}));
    }
    co_await eventually([&] { return received == messages; });
  }

  pid_t receiver = ::gettid();
  std::atomic<bool> is_connected = false;
  std::latch may_start{1};
  std::atomic<std::size_t> received = 0;
};

task<> sleep_through_messages() {
  const std::string at = address_under_test();
  listener server = must(co_await listen(at, usual_options()));
  waker peer;
  std::jthread thread{[&] { run([&] { return peer.run(server.local_address()); }); }};
  queue_pair qp = must(co_await server.accept());
  co_await eventually([&] { return peer.is_connected.load(); });

  const device_tap tap{qp};
  std::vector<receive_request> receives;
  receives.reserve(waker::messages);
  for (std::size_t i = 0; i < waker::messages; ++i) {
    receives.push_back(co_await posted_receive(qp, {}));
  }
  peer.may_start.count_down();
  for (receive_request& each : receives) {
    must(co_await each.completion());
    ++peer.received;
  }
  // A queue is armed again only once its event has been taken from the completion channel.
  CHECK(tap.armings >= waker::messages - 1);
  must(co_await run_blocking([&] { thread.join(); }));
}

PLAIN_CONFORMANCE_CASE("a reactor asleep in the kernel is woken through the completion channel") {
  run(sleep_through_messages, {.wait = wait_policy::sleep});
  run(sleep_through_messages, {.wait = wait_policy::adaptive});
}

PLAIN_CONFORMANCE_CASE("a busy reactor finds its completions without arming anything") {
  auto traffic = []() -> task<> {
    connection link = co_await connected();
    const device_tap tap{link.client};
    co_await check_alive(link);
    CHECK(tap.armings == 0);
  };
  run(traffic, {.wait = wait_policy::busy});
}

void drive_with_epoll(reactor& hosted, int epoll, const std::function<bool()>& done) {
  while (!done()) {
    epoll_event ready{};
    if (::epoll_wait(epoll, &ready, 1, -1) == 1) hosted.run_ready();
  }
}

PLAIN_CONFORMANCE_CASE("a plain epoll loop drives connections, level- or edge-triggered") {
  for (const std::uint32_t trigger : {0U, std::uint32_t{EPOLLET}}) {
    CAPTURE(trigger);
    std::optional<connection> link;
    reactor hosted{default_options()};
    const file_descriptor epoll{::epoll_create1(EPOLL_CLOEXEC)};
    epoll_event interest{.events = EPOLLIN | trigger};
    REQUIRE(::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, hosted.fd(), &interest) == 0);

    hosted.spawn([&]() -> task<> {
      connection made = co_await connected(256 * kib);
      for (int i = 0; i < 5; ++i) co_await check_alive(made);
      link = std::move(made);
    });
    drive_with_epoll(hosted, epoll.get(), [&] { return link.has_value(); });

    // Posted by the host itself, with no coroutine anywhere.
    send_request read = link->client.prepare_read(link->local, link->remote);
    for (std::size_t round = 0; round < 5; ++round) {
      fill(link->target.bytes(), round);
      must(read.post());
      drive_with_epoll(hosted, epoll.get(), [&] { return !read.in_flight(); });
      CHECK(holds(link->local.bytes(), round));
    }
  }
}

}  // namespace
}  // namespace adverb::test
