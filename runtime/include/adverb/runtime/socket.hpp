#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

namespace adverb {

namespace detail {

class socket_state;

/// Closes the socket on destruction, even if operations still share the socket's state.
class socket_handle {
 public:
  explicit socket_handle(file_descriptor fd);
  socket_handle(socket_handle&&) noexcept = default;
  socket_handle& operator=(socket_handle&& other) noexcept;
  ~socket_handle();

  [[nodiscard]] const std::shared_ptr<socket_state>& state() const noexcept;

 private:
  std::shared_ptr<socket_state> state_;
};

}  // namespace detail

/// A connected stream socket. It is bound to a reactor the first time that an operation has to
/// wait. From then on, use it only on that reactor's thread.
///
/// Buffers: accessed only while the operation is running on the reactor's thread. The kernel never
/// accesses them while the operation is suspended.
/// Cancellation: fails with `cancelled` immediately. A cancelled `read_some` has consumed no data.
/// A cancelled `read_exactly` or `write_all` may have transferred some of the data.
/// Errors: a waiting operation fails with `closed` if the socket is closed or destroyed.
class stream_socket {
 public:
  /// Takes ownership of any connected stream socket, blocking or non-blocking.
  explicit stream_socket(file_descriptor fd) : handle_(std::move(fd)) {}

  /// Opens a TCP connection, with TCP_NODELAY set.
  /// Errors: cancelled, refused, no_route, unreachable, timed_out, invalid_address,
  /// out_of_resources.
  static task<result<stream_socket>> connect(socket_address peer,
                                             std::optional<socket_address> source = std::nullopt);

  /// Returns the number of bytes read, or 0 at the end of the stream. `into` must not be empty.
  task<result<std::size_t>> read_some(std::span<std::byte> into);
  /// Reads until `into` is full. Fails with `disconnected` if the stream ends first.
  task<result<void>> read_exactly(std::span<std::byte> into);
  /// Writes all of `bytes` to the kernel's send buffer. Fails with `disconnected` if the peer is
  /// gone, and never raises SIGPIPE.
  task<result<void>> write_all(std::span<const std::byte> bytes);

  /// Returns ownership of the descriptor, for example to pass it to another thread. This object
  /// then behaves as closed.
  [[nodiscard]] file_descriptor release() noexcept;
  void close() noexcept;

  result<socket_address> local_address() const;
  result<socket_address> peer_address() const;
  [[nodiscard]] int native_handle() const noexcept;

 private:
  detail::socket_handle handle_;
};

/// A listening TCP socket.
class socket_listener {
 public:
  /// Listens on `local`. If its port is 0, the kernel chooses a free port.
  /// Errors: address_in_use, invalid_address, permission_denied, out_of_resources.
  static result<socket_listener> listen(socket_address local);

  /// Waits for the next connection and returns it, with TCP_NODELAY set.
  /// Errors: cancelled, closed; out_of_resources, after which a later call can succeed.
  task<result<stream_socket>> accept();

  /// Returns ownership of the descriptor. This object then behaves as closed.
  [[nodiscard]] file_descriptor release() noexcept;
  /// Closes the socket, which frees the port immediately.
  void close() noexcept;

  [[nodiscard]] socket_address local_address() const noexcept { return local_; }
  [[nodiscard]] int native_handle() const noexcept;

 private:
  socket_listener(file_descriptor fd, socket_address local)
      : handle_(std::move(fd)), local_(local) {}

  detail::socket_handle handle_;
  socket_address local_;
};

}  // namespace adverb
