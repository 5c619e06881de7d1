#include <algorithm>
#include <memory>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

file_descriptor temporary_file() {
  file_descriptor file{::open("/tmp", O_TMPFILE | O_RDWR, 0600)};
  REQUIRE(file);
  return file;
}

TASK_TEST_CASE("a file is written, synced and read at offsets, up to its end") {
  const file_descriptor file = temporary_file();
  constexpr std::uint64_t far = std::uint64_t{5} << 30U;
  (co_await write_at(file.get(), std::as_bytes(std::span{"hello", 5}), far)).value();
  (co_await adverb::fsync(file.get())).value();
  std::string text(10, '.');
  const result<std::size_t> count =
      co_await read_at(file.get(), std::as_writable_bytes(std::span{text}), far + 1);
  CHECK(count.value() == 4);
  CHECK(text == "ello......");
  const result<std::size_t> beyond =
      co_await read_at(file.get(), std::as_writable_bytes(std::span{text}), 2 * far);
  CHECK(beyond.value() == 0);
}

TASK_TEST_CASE("a direct read ends at an unaligned end of the file, and must itself be aligned") {
  constexpr std::size_t block = 4096;
  const file_descriptor file = temporary_file();
  const std::vector<std::byte> bytes(block + 100, std::byte{1});
  (co_await write_at(file.get(), bytes, 0)).value();
  if (::fcntl(file.get(), F_SETFL, O_DIRECT) != 0)
    co_return test::skip("/tmp does not take O_DIRECT");
  std::vector<std::byte> memory(5 * block);
  void* start = memory.data();
  std::size_t room = memory.size();
  const std::span into{static_cast<std::byte*>(std::align(block, 4 * block, start, room)),
                       4 * block};
  const result<std::size_t> count = co_await read_at(file.get(), into, 0);
  CHECK(count.value() == bytes.size());
  CHECK(std::ranges::equal(into.first(bytes.size()), bytes));
  // Some file systems serve it from the page cache.
  const result<std::size_t> unaligned = co_await read_at(file.get(), into, 1);
  CHECK((unaligned == errc::invalid_argument || unaligned.value() == bytes.size() - 1));
}

TASK_TEST_CASE("a read that has begun gives its bytes in spite of a stop request") {
  const file_descriptor file = temporary_file();
  std::array<std::byte, 8> bytes{};
  (co_await write_at(file.get(), std::span{bytes}.first(3), 0)).value();
  const auto race = co_await when_any(read_at(file.get(), bytes, 0), std::suspend_never{});
  const result<std::size_t>& count = std::get<0>(race.results);
  // The pool may not have begun it.
  if (!count && reactor::current().backend().kind == backend_kind::epoll) {
    CHECK(count == errc::cancelled);
  } else {
    CHECK(count.value() == 3);
  }
}

TASK_TEST_CASE("more file operations than the ring holds run at once") {
  const file_descriptor file = temporary_file();
  std::vector<std::byte> bytes(3000);
  std::vector<task<result<void>>> writes;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>(i % 251);
    writes.push_back(write_at(file.get(), std::span{bytes}.subspan(i, 1), i));
  }
  const std::vector<result<void>> outcomes = co_await when_all(std::move(writes));
  CHECK(std::ranges::all_of(outcomes, &result<void>::has_value));
  std::vector<std::byte> back(bytes.size());
  (co_await read_at(file.get(), back, 0)).value();
  CHECK((back == bytes));
}

TASK_TEST_CASE("a file operation reports its error, and a stopped one does not begin") {
  const file_descriptor file = temporary_file();
  std::array<std::byte, 1> byte{};
  const result<std::size_t> closed = co_await read_at(-1, byte, 0);
  CHECK(closed == errc::invalid_argument);
  const result<void> nowhere = co_await write_at(file.get(), byte, ~std::uint64_t{0});
  CHECK(nowhere == errc::invalid_argument);
  const file_descriptor full{::open("/dev/full", O_WRONLY)};
  const result<void> no_room = co_await write_at(full.get(), byte, 0);
  CHECK(no_room.error().system_code() == ENOSPC);

  const result<void> stopped = co_await test::already_stopped(write_at(file.get(), byte, 0));
  CHECK(stopped == errc::cancelled);
  CHECK(::lseek(file.get(), 0, SEEK_END) == 0);
}

TEST_CASE("a file operation survives the coming of a host, and the going of its reactor") {
  const file_descriptor file = temporary_file();
  const std::vector<std::byte> bytes(std::size_t{8} << 20U);
  std::optional<result<void>> first;
  std::optional<result<void>> second;
  {
    reactor guest;
    test::start(write_at(file.get(), bytes, 0), first);
    guest.run(test::settle());
    CHECK(guest.fd() >= 0);
    while (!first) guest.run_ready();
    test::start(write_at(file.get(), bytes, bytes.size()), second);
    guest.run_ready();
  }
  CHECK(first.value());
  CHECK((second.value() || *second == errc::cancelled));
}

}  // namespace
}  // namespace adverb
