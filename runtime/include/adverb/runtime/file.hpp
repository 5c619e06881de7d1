#pragma once

// Reads and writes of regular files and block devices, on the reactor's ring. On the epoll back end
// they run on the pool for blocking work. With O_DIRECT, the memory, the size and the offset must
// be aligned as the file demands; a region's memory is aligned to a page.
//
// Buffers: the kernel's until the await returns. The descriptor must stay open until then.
// Stop: `cancelled` if the operation has not begun; otherwise it is waited for.
// Signals neither fail an operation nor cut it short.

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace adverb {

/// Gives how many bytes came, which is less than asked for only at the end of the file.
task<result<std::size_t>> read_at(int fd, std::span<std::byte> into, std::uint64_t offset);

/// Writes all of `bytes`. After an error, a part may have been written.
task<result<void>> write_at(int fd, std::span<const std::byte> bytes, std::uint64_t offset);

/// Returns once what was written to the file, and its metadata, are on the device.
task<result<void>> fsync(int fd);

}  // namespace adverb
