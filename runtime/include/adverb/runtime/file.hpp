#pragma once

// Asynchronous reads and writes of regular files and block devices. They use the reactor's
// io_uring, or with the epoll back end the thread pool for blocking work. Signals neither fail an
// operation nor shorten it.
//
// With O_DIRECT, the buffer, the size and the offset must be aligned as the file requires. Memory
// from `protection_domain::allocate` is page-aligned.
//
// Buffers: the kernel may access the buffer until the await returns. The file descriptor must stay
// open until then.
// Cancellation: fails with `cancelled` if the I/O has not started. Otherwise waits for the I/O.

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace adverb {

/// Returns the number of bytes read, which is less than `into.size()` only at the end of the file.
task<result<std::size_t>> read_at(int fd, std::span<std::byte> into, std::uint64_t offset);

/// Writes all of `bytes`. After an error, some of the bytes may have been written.
task<result<void>> write_at(int fd, std::span<const std::byte> bytes, std::uint64_t offset);

/// Waits until the file's written data and its metadata are on the storage device.
task<result<void>> fsync(int fd);

}  // namespace adverb
