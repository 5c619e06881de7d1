#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

/// Interrupts this thread 5,000 times a second while it lives, as a profiler would.
class signal_storm : detail::pinned {
 public:
  signal_storm() {
    struct sigaction counting{};
    counting.sa_handler = [](int /*signal*/) { ++delivered; };
    ::sigaction(SIGPROF, &counting, &before_);
    sigevent to_this_thread{.sigev_signo = SIGPROF, .sigev_notify = SIGEV_THREAD_ID};
    to_this_thread._sigev_un._tid = ::gettid();
    CHECK(::timer_create(CLOCK_MONOTONIC, &to_this_thread, &timer_) == 0);
    const itimerspec often{{0, 200'000}, {0, 200'000}};
    CHECK(::timer_settime(timer_, 0, &often, nullptr) == 0);
  }

  ~signal_storm() {
    ::timer_delete(timer_);
    ::sigaction(SIGPROF, &before_, nullptr);
  }

  static inline std::atomic<std::uint64_t> delivered = 0;

 private:
  struct sigaction before_{};
  timer_t timer_{};
};

/// Runs `body()` on both back ends in a storm. io_uring starts its workers once for each thread,
/// and a signal can make that fail, so each round has a new thread.
template <class Body>
void run_in_storms(int rounds, Body body) {
  const std::uint64_t before = signal_storm::delivered;
  for (const std::optional<backend_kind> kind :
       {std::optional<backend_kind>{}, std::optional{backend_kind::epoll}}) {
    for (int round = 0; round < rounds || signal_storm::delivered == before; ++round) {
      const std::jthread fresh{[&] {
        const signal_storm storm;
        test::run(body, {.wait = wait_policy::sleep, .backend = kind});
      }};
    }
  }
}

template <class T>
std::string failure_of(const result<T>& outcome) {
  return outcome ? "" : outcome.error().message();
}

TEST_CASE("signals fail no write, sync or read of a file") {
  run_in_storms(50, []() -> task<> {
    const file_descriptor file{::open("/tmp", O_TMPFILE | O_RDWR, 0600)};
    const std::vector<std::byte> bytes(std::size_t{64} << 10U, std::byte{7});
    const auto [written, synced] =
        co_await when_all(write_at(file.get(), bytes, 0), adverb::fsync(file.get()));
    CHECK(failure_of(written) == std::string{});
    CHECK(failure_of(synced) == std::string{});
    std::vector<std::byte> back(bytes.size());
    const result<std::size_t> count = co_await read_at(file.get(), back, 0);
    CHECK(count.value_or(0U) == bytes.size());
    CHECK((back == bytes));
  });
}

TEST_CASE("a read that a signal cuts short is not taken for the end of the file") {
  run_in_storms(3, []() -> task<> {
    std::vector<std::byte> bytes(std::size_t{2} << 20U);
    for (const char* const path : {"/dev/zero", "/dev/urandom"}) {
      const file_descriptor endless{::open(path, O_RDONLY)};
      const result<std::size_t> count = co_await read_at(endless.get(), bytes, 0);
      CHECK(count.value_or(0U) == bytes.size());
    }
  });
}

TEST_CASE("signals end no sleep early, and fail no wait or socket operation") {
  run_in_storms(3, []() -> task<> {
    const time_point start = now();
    const result<void> slept = co_await sleep_for(3ms);
    CHECK((slept && now() - start >= 3ms));
    socket_listener listener = test::listen_on_loopback();
    test::socket_pair ends = co_await test::connect_to(listener);
    std::array<std::byte, 1> byte{};
    const result<std::size_t> quiet = co_await with_timeout(3ms, ends.server.read_some(byte));
    CHECK(quiet == errc::timed_out);
    const auto [count, sent] =
        co_await when_all(ends.server.read_some(byte), ends.client.write_all(byte));
    CHECK((sent && count.value_or(0U) == 1));
    CHECK(reactor::current().fd() >= 0);
  });
}

/// Has the kernel cancel the requests for `fd` on this process's rings, and says whether it did.
bool cancel_ring_requests_for(int fd) {
  for (const auto& open : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    if (std::filesystem::read_symlink(open) != "anon_inode:[io_uring]") continue;
    io_uring_sync_cancel_reg request{
        .fd = fd, .flags = IORING_ASYNC_CANCEL_FD, .timeout = {-1, -1}};
    const int ring = std::stoi(open.path().filename());
    if (::syscall(SYS_io_uring_register, ring, IORING_REGISTER_SYNC_CANCEL, &request, 1) >= 0)
      return true;
  }
  return false;
}

TASK_TEST_CASE("a wait for a descriptor outlasts a poll that the kernel cancels") {
  const test::pipe_ends pipe;
  bool written = false;
  auto wait = [&]() -> task<> {
    const result<void> ready = co_await readable(pipe.reader.get());
    CHECK(ready);
    CHECK(written);
  };
  auto disturb = [&]() -> task<> {
    (co_await sleep_for(1ms)).value();
    // Linux 6.0 brought the call, and 6.1 the feature.
    const std::vector<std::string_view> features = reactor::current().backend().features;
    const bool can_cancel = std::ranges::count(features, "defer_taskrun") > 0;
    if (can_cancel) CHECK(cancel_ring_requests_for(pipe.reader.get()));
    (co_await sleep_for(5ms)).value();
    written = pipe.put();
  };
  co_await when_all(wait(), disturb());
}

}  // namespace
}  // namespace adverb
