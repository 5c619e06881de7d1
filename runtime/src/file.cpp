#include <adverb/runtime/file.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/stop.hpp>

#include <algorithm>
#include <limits>

#include "event_loop.hpp"

namespace adverb {
namespace {

using detail::file_request;

/// Linux moves less than 2 GiB in one call.
constexpr std::size_t most_bytes_per_call = std::size_t{1} << 30U;

task<result<std::size_t>> perform(file_request request, literal operation) {
  const detail::activity doing{operation};
  co_await detail::describe_as{doing};
  const bool stopped = co_await stop_requested();
  if (stopped) co_return error{errc::cancelled, operation};
  // To io_uring, an offset of all ones would mean the file's own position.
  if (request.offset > std::numeric_limits<std::int64_t>::max())
    co_return error::from_errno(EINVAL, operation);
  const std::int64_t outcome = co_await detail::event_loop::current().kernel().perform(request);
  if (outcome == detail::no_thread_for_file)
    co_return detail::shortage::of(detail::resource::threads, operation);
  if (outcome < 0) co_return error::from_errno(static_cast<int>(-outcome), operation);
  co_return static_cast<std::size_t>(outcome);
}

}  // namespace

task<result<std::size_t>> read_at(int fd, std::span<std::byte> into, std::uint64_t offset) {
  for (std::size_t total = 0;;) {
    const auto part = into.subspan(total, std::min(into.size() - total, most_bytes_per_call));
    const result<std::size_t> count =
        co_await perform({file_request::verb::read, fd, part, offset + total}, "read a file");
    if (!count) co_return count;
    total += *count;
    if (*count < part.size() || total == into.size()) co_return total;
  }
}

task<result<void>> write_at(int fd, std::span<const std::byte> bytes, std::uint64_t offset) {
  while (!bytes.empty()) {
    const std::span part{const_cast<std::byte*>(bytes.data()),
                         std::min(bytes.size(), most_bytes_per_call)};
    const result<std::size_t> count =
        co_await perform({file_request::verb::write, fd, part, offset}, "write a file");
    if (!count) co_return count.error();
    if (*count == 0) co_return error::from_errno(ENOSPC, "write a file");
    bytes = bytes.subspan(*count);
    offset += *count;
  }
  co_return {};
}

task<result<void>> fsync(int fd) {
  const result<std::size_t> synced =
      co_await perform({file_request::verb::sync, fd}, "sync a file");
  if (!synced) co_return synced.error();
  co_return {};
}

}  // namespace adverb
