#pragma once

#include <optional>
#include <vector>

#include "nvme/disk.hpp"
#include "nvme/queue.hpp"
#include "nvme/subsystem.hpp"

namespace nvme {

/// An I/O queue, on one of the cores. Its commands run concurrently, and allocate nothing.
///
/// Data that fits in neither the capsule nor the slot's buffer is transferred in pieces, through a
/// large buffer. Each queue has its own large buffers, so a stalled host does not delay others.
class io_queue final : public queue {
 public:
  /// `entry` is used only on the reactor whose mailbox is `home`.
  io_queue(queue_request asked, adverb::duration connect_timeout, disk_access& disk,
           adverb::mailbox home, subsystem::io_queue_entry& entry) noexcept
      : queue(asked, connect_timeout), disk_(disk), home_(std::move(home)), entry_(entry) {}

  /// Call it after `serve`, so that destroying the queue does not block the reactor.
  adverb::task<void> release_memory();

 private:
  static constexpr std::uint64_t large_buffer_bytes = std::uint64_t{128} << 10U;
  static constexpr std::uint64_t large_buffer_count = 16;

  adverb::task<adverb::result<completion>> connect(const connect_request& request,
                                                   adverb::queue_pair& connection) override;
  adverb::task<answered> execute(slot& place, command given) override;

  adverb::task<answered> flush(slot& place);
  adverb::task<answered> with_large_buffer(slot& place, io_command io);
  adverb::task<answered> transfer(slot& place, const io_command& io,
                                  adverb::registered_slice buffer);
  adverb::task<answered> read(slot& place, io_command io, adverb::registered_slice buffer);
  adverb::task<answered> write(slot& place, io_command io, adverb::registered_slice buffer);

  disk_access& disk_;
  adverb::mailbox home_;
  subsystem::io_queue_entry& entry_;
  std::optional<adverb::region> large_memory_;
  /// A stack, because the buffer that was freed last is still in the CPU's cache.
  std::vector<adverb::registered_slice> free_buffers_;
  adverb::semaphore free_count_{large_buffer_count};
};

}  // namespace nvme
