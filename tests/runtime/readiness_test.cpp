#include <cstdio>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

TASK_TEST_CASE("readable waits for data, and reports it again until it is read") {
  const test::pipe_ends pipe;
  const result<void> empty = co_await with_timeout(1ms, readable(pipe.reader.get()));
  CHECK(empty.error().message() == "wait to read: timed out");
  CHECK(pipe.put());
  for (int i = 0; i < 3; ++i) {
    const result<void> ready = co_await readable(pipe.reader.get());
    CHECK(ready);
  }
}

TASK_TEST_CASE("the end of a stream is readable, for every waiter") {
  test::pipe_ends pipe;
  const auto hang_up = [&]() -> task<> {
    co_await test::settle();
    pipe.writer = {};
  };
  const int fd = pipe.reader.get();
  const auto [first, second, hung_up] = co_await when_all(readable(fd), readable(fd), hang_up());
  CHECK(first);
  CHECK(second);
}

TASK_TEST_CASE("writable waits for room") {
  const test::pipe_ends pipe;
  std::array<char, 4096> page{};
  while (::write(pipe.writer.get(), page.data(), page.size()) > 0) {
  }
  std::optional<result<void>> room;
  test::start(writable(pipe.writer.get()), room);
  co_await test::settle();
  CHECK_FALSE(room.has_value());
  while (::read(pipe.reader.get(), page.data(), page.size()) > 0) {
  }
  while (!room) co_await yield();
  CHECK(room.value());
}

TASK_TEST_CASE("a regular file is always ready, and a descriptor that is not open is an error") {
  const file_descriptor file{::open("/proc/self/exe", O_RDONLY)};
  const result<void> regular = co_await readable(file.get());
  CHECK(regular);
  for (const int fd : {-1, 1 << 30}) {
    const result<void> closed = co_await readable(fd);
    CHECK(closed == errc::invalid_argument);
  }
}

TASK_TEST_CASE("more waiters than the ring has entries are all woken") {
  const test::pipe_ends pipe;
  std::vector<task<result<void>>> waits;
  waits.reserve(2500);
  for (int i = 0; i < 2500; ++i) waits.push_back(readable(pipe.reader.get()));
  const auto put_later = [&]() -> task<> {
    for (int i = 0; i < 4; ++i) co_await test::settle();
    pipe.put();
  };
  const auto [ready, put] = co_await when_all(when_all(std::move(waits)), put_later());
  CHECK(std::ranges::count_if(ready, &result<void>::has_value) == 2500);
}

TASK_TEST_CASE("a cancelled wait does not wake the next one") {
  const test::pipe_ends old_pipe;
  const test::pipe_ends new_pipe;
  const auto put = [&]() -> task<> {
    co_await test::settle();
    old_pipe.put();
  };
  co_await when_any(readable(old_pipe.reader.get()), put());
  const result<void> quiet = co_await with_timeout(2ms, readable(new_pipe.reader.get()));
  CHECK(quiet == errc::timed_out);
}

TEST_CASE("a file_descriptor closes what it owns, once") {
  const std::size_t before = test::open_descriptors();
  test::pipe_ends pipe;
  pipe.reader = std::move(pipe.writer);
  CHECK(test::open_descriptors() == before + 1);
  const int released = pipe.reader.release();
  CHECK_FALSE(pipe.reader);
  pipe.reader = file_descriptor{released};
  pipe.reader = file_descriptor{-1};
  CHECK(test::open_descriptors() == before);
}

}  // namespace
}  // namespace adverb
