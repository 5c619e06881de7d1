#include "nvme/io_queue.hpp"

#include <algorithm>
#include <cerrno>

#include "common/output.hpp"

namespace nvme {
namespace {

using adverb::errc;
using adverb::error;
using adverb::registered_slice;
using adverb::result;
using adverb::task;

task<answered> answer_plainly(slot& place, status outcome) {
  co_return co_await place.answer({outcome});
}

/// A cancelled command gets no response, so that the host repeats it after reconnecting.
task<answered> answer_disk_error(slot& place, error failure, status outcome) {
  if (failure == errc::cancelled) co_return failure;
  static sample::log_once log_failure;
  log_failure("commands fail: {}", failure);
  const int cause = failure.system_code();
  if (cause == ENOSPC || cause == EDQUOT) outcome = status::capacity_exceeded;
  if (cause == ENOMEM || cause == EAGAIN) outcome = status::internal_error;
  co_return co_await place.answer({outcome});
}

}  // namespace

task<result<completion>> io_queue::connect(const connect_request& request,
                                           adverb::queue_pair& connection) {
  const auto join_controller = [&] { return entry_.connect(request); };
  const result<completion> done = co_await adverb::run_on(home_, join_controller);
  if (!done || done->outcome != status::success) co_return done;

  ADVERB_CO_TRY(large_memory_,
                co_await connection.domain().allocate_async(large_buffer_bytes * large_buffer_count,
                                                            adverb::access::read_target));
  for (std::uint64_t i = 0; i < large_buffer_count; ++i) {
    free_buffers_.push_back(large_memory_->slice(i * large_buffer_bytes, large_buffer_bytes));
  }
  restart_timer(adverb::duration::max());
  co_return done;
}

task<void> io_queue::release_memory() {
  if (large_memory_) co_await large_memory_->deregister_async();
}

task<answered> io_queue::execute(slot& place, command given) {
  const io_command io = parse_io_command(given, disk_.shape());
  if (io.verdict != status::success) return answer_plainly(place, io.verdict);
  if (io.action == io_action::flush) return flush(place);
  if (io.data.remote.size() > slot::buffer_bytes) return with_large_buffer(place, io);
  return transfer(place, io, place.buffer());
}

task<answered> io_queue::with_large_buffer(slot& place, io_command io) {
  ADVERB_CO_TRY(co_await free_count_.acquire());
  const registered_slice buffer = free_buffers_.back();
  free_buffers_.pop_back();
  const answered done = co_await transfer(place, io, buffer);
  free_buffers_.push_back(buffer);
  free_count_.release();
  co_return done;
}

task<answered> io_queue::transfer(slot& place, const io_command& io, registered_slice buffer) {
  return io.action == io_action::read ? read(place, io, buffer) : write(place, io, buffer);
}

task<answered> io_queue::flush(slot& place) {
  const result<void> synced = co_await disk_.sync();
  if (!synced) co_return co_await answer_disk_error(place, synced.error(), status::write_fault);
  co_return co_await place.answer({});
}

task<answered> io_queue::read(slot& place, io_command io, registered_slice buffer) {
  constexpr status failed = status::unrecovered_read_error;
  if (io.force_unit_access) {
    const result<void> synced = co_await disk_.sync();
    if (!synced) co_return co_await answer_disk_error(place, synced.error(), failed);
  }
  const adverb::remote_slice whole = io.data.remote;
  for (std::uint64_t done = 0;; done += buffer.size()) {
    const registered_slice piece = buffer.slice(0, std::min(buffer.size(), whole.size() - done));
    result<std::size_t> count =
        co_await adverb::read_at(disk_.fd(), piece.bytes(), io.offset + done);
    if (count && *count < piece.size()) {
      count = error{errc::out_of_range, "read a file"}.with_cause("it has become shorter");
    }
    if (!count) co_return co_await answer_disk_error(place, count.error(), failed);

    const adverb::remote_slice target = whole.slice(done, piece.size());
    const bool is_last = done + piece.size() == whole.size();
    if (is_last) co_return co_await place.push_and_answer(piece, target);
    ADVERB_CO_TRY(co_await place.push(piece, target));
  }
}

task<answered> io_queue::write(slot& place, io_command io, registered_slice buffer) {
  result<void> written;
  if (!io.data.in_capsule.empty()) {
    written = co_await adverb::write_at(disk_.fd(), io.data.in_capsule, io.offset);
  }
  const adverb::remote_slice whole = io.data.remote;
  for (std::uint64_t done = 0; written && done < whole.size(); done += buffer.size()) {
    const registered_slice piece = buffer.slice(0, std::min(buffer.size(), whole.size() - done));
    ADVERB_CO_TRY(co_await place.fetch(piece, whole.slice(done, piece.size())));
    written = co_await adverb::write_at(disk_.fd(), piece.bytes(), io.offset + done);
  }
  if (written && io.force_unit_access) written = co_await disk_.sync();
  if (!written) co_return co_await answer_disk_error(place, written.error(), status::write_fault);
  co_return co_await place.answer({});
}

}  // namespace nvme
