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

/// Closes the socket when its handle goes, although operations may still share its state.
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

/// A connected stream socket. It belongs to the reactor on which it first has to wait.
///
/// Buffers: touched only while a call runs on the reactor, and never by the kernel in between.
/// Stop: `cancelled` at once. `read_some` then has taken nothing; the other two may have moved a
/// part. Closing or destroying the socket fails what waits on it as `closed`.
class stream_socket {
 public:
  /// Takes over any connected stream socket, blocking or not.
  explicit stream_socket(file_descriptor fd) : handle_(std::move(fd)) {}

  /// Connects by TCP, with Nagle's delay off.
  /// Errors: cancelled, refused, no_route, unreachable, timed_out, invalid_address,
  /// out_of_resources.
  static task<result<stream_socket>> connect(socket_address peer,
                                             std::optional<socket_address> source = std::nullopt);

  /// Gives how many bytes came, or 0 at the end of the stream. `into` must not be empty.
  task<result<std::size_t>> read_some(std::span<std::byte> into);
  /// Fills `into`. An earlier end of the stream is `disconnected`.
  task<result<void>> read_exactly(std::span<std::byte> into);
  /// Hands all of `bytes` to the kernel. A peer that is gone is `disconnected`, never SIGPIPE.
  task<result<void>> write_all(std::span<const std::byte> bytes);

  /// Gives up the descriptor, for example to another thread, and leaves this socket closed.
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
  /// Port 0 takes a free one.
  /// Errors: address_in_use, invalid_address, permission_denied, out_of_resources.
  static result<socket_listener> listen(socket_address local);

  /// The next connection, with Nagle's delay off.
  /// Errors: cancelled, closed; out_of_resources, after which a later call can succeed.
  task<result<stream_socket>> accept();

  /// Gives up the descriptor, and leaves this listener closed.
  [[nodiscard]] file_descriptor release() noexcept;
  /// Frees the port at once.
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
