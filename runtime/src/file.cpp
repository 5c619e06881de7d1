#include <adverb/runtime/file.hpp>
#include <adverb/runtime/stop.hpp>

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <utility>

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
  const result<std::size_t> count =
      co_await detail::event_loop::current().kernel().perform(request);
  if (!count) co_return count.error().with_operation(operation);
  co_return count;
}

/// The next call for a request of which `done` bytes have moved. Only the first can be stopped.
task<result<std::size_t>> perform_rest(file_request whole, std::size_t done, literal operation) {
  const auto part =
      whole.bytes.subspan(done, std::min(whole.bytes.size() - done, most_bytes_per_call));
  task<result<std::size_t>> call =
      perform({whole.action, whole.fd, part, whole.offset + done}, operation);
  if (done == 0) return call;
  return shield(duration::max(), std::move(call));
}

/// With O_DIRECT, only the end of the file leaves an offset unaligned, which the next read refuses.
bool is_past_direct_end(int fd, const error& failure) noexcept {
  return failure.system_code() == EINVAL && (::fcntl(fd, F_GETFL) & O_DIRECT) != 0;
}

}  // namespace

task<result<std::size_t>> read_at(int fd, std::span<std::byte> into, std::uint64_t offset) {
  const file_request whole{file_request::verb::read, fd, into, offset};
  for (std::size_t total = 0;;) {
    const result<std::size_t> count = co_await perform_rest(whole, total, "read a file");
    if (!count && total % most_bytes_per_call != 0 && is_past_direct_end(fd, count.error()))
      co_return total;
    if (!count) co_return count;
    total += *count;
    // A signal can cut a read short, so only an empty one shows the end.
    if (*count == 0 || total == into.size()) co_return total;
  }
}

task<result<void>> write_at(int fd, std::span<const std::byte> bytes, std::uint64_t offset) {
  const file_request whole{
      file_request::verb::write, fd, {const_cast<std::byte*>(bytes.data()), bytes.size()}, offset};
  for (std::size_t total = 0; total < bytes.size();) {
    const result<std::size_t> count = co_await perform_rest(whole, total, "write a file");
    if (!count) co_return count.error();
    if (*count == 0) co_return error::from_errno(ENOSPC, "write a file");
    total += *count;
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
