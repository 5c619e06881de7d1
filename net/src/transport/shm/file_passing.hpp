#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/result.hpp>

#include <cstddef>

// The listener's one message on a connection's Unix socket: the shared memory, or why there is
// none.

namespace adverb::detail::shm {

/// A release without lanes sends only the first, and has the kernel close the second.
struct shared_files {
  file_descriptor rings;
  file_descriptor lane;
};

result<void> send_files(const file_descriptor& socket, const shared_files& files) noexcept;
void send_shortage(const file_descriptor& socket, resource lacking) noexcept;
result<shared_files> receive_files(const file_descriptor& socket);

/// The kernel's limit for one message.
inline constexpr std::size_t most_descriptors = 253;

/// Fails unless `count` more descriptors, from 1 to `most_descriptors`, may be in flight. One that
/// was sent counts against the user's limit until the peer takes it or closes its socket, whatever
/// the sender does. `any` is no socket.
result<void> check_room_in_flight(const file_descriptor& any, std::size_t count) noexcept;

}  // namespace adverb::detail::shm
