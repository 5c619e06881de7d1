#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

namespace adverb::detail {

inline void set_nonblocking(int fd) noexcept {
  ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK);
}

[[nodiscard]] inline bool is_readable(const file_descriptor& file) noexcept {
  pollfd asked{.fd = file.get(), .events = POLLIN};
  return ::poll(&asked, 1, 0) > 0;
}

/// Whether the peer of a connected socket has closed it.
[[nodiscard]] inline bool has_hung_up(const file_descriptor& socket) noexcept {
  pollfd asked{.fd = socket.get(), .events = POLLRDHUP};
  return ::poll(&asked, 1, 0) > 0;
}

/// `query` is `getsockname` or `getpeername`.
result<socket_address> address_from(decltype(::getsockname) query, int fd);

}  // namespace adverb::detail
