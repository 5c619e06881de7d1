#include <adverb/runtime/internal/descriptors.hpp>
#include <adverb/runtime/internal/socket_errors.hpp>
#include <adverb/runtime/socket.hpp>

#include <netinet/tcp.h>

#include <cerrno>

#include "socket_state.hpp"

namespace adverb {
namespace {

using detail::socket_state;
using direction = socket_state::direction;

void enable(const file_descriptor& fd, int level, int option) noexcept {
  const int on = 1;
  ::setsockopt(fd.get(), level, option, &on, sizeof on);
}

/// Accepted sockets inherit TCP_NODELAY from their listener.
file_descriptor open_tcp(const socket_address& address) noexcept {
  file_descriptor fd{
      ::socket(address.native_handle()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (fd) enable(fd, IPPROTO_TCP, TCP_NODELAY);
  return fd;
}

result<file_descriptor> open_towards(const socket_address& peer,
                                     const std::optional<socket_address>& source) {
  if (const result<void> usable = detail::check_peer_address(peer, source); !usable) {
    return usable.error();
  }
  file_descriptor fd = open_tcp(peer);
  if (!fd) return detail::explain_connect_error(errno, peer, source);
  if (!source) return fd;
  // A port that `bind` chose could not be shared with connections to other peers.
  enable(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
  if (::bind(fd.get(), source->native_handle(), source->native_size()) == 0) return fd;
  const error failure = detail::explain_bind_error(errno, *source);
  if (failure != errc::address_in_use) return failure;
  return failure.with_cause("cannot use {} as the source", *source);
}

/// Where nothing listens on a local ephemeral port, a socket may be given that very port, and TCP
/// then connects it to itself.
result<void> refuse_self_connection(const stream_socket& socket) {
  const result<socket_address> local = socket.local_address();
  const result<socket_address> peer = socket.peer_address();
  if (!local || !peer || *local != *peer) return {};
  // TIME_WAIT would keep the port from the server that is to come.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket.native_handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  return error::from_errno(ECONNREFUSED, "");
}

task<result<std::size_t>> receive_some(std::shared_ptr<socket_state> socket,
                                       std::span<std::byte> into) {
  const auto receive = [into, &state = *socket](int fd) {
    const ssize_t count = ::recv(fd, into.data(), into.size(), MSG_DONTWAIT);
    if (count > 0 && std::cmp_less(count, into.size())) state.note_short_read();
    return count;
  };
  return socket_state::retry(std::move(socket), direction::in, "read a socket", receive);
}

task<result<std::size_t>> send_some(std::shared_ptr<socket_state> socket,
                                    std::span<const std::byte> bytes) {
  return socket_state::retry(std::move(socket), direction::out, "write a socket", [bytes](int fd) {
    return ::send(fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

/// Repeats `step` until it has moved all of `bytes`.
template <class Byte, class Step>
task<result<void>> move_all(std::shared_ptr<socket_state> socket, std::span<Byte> bytes,
                            Step step) {
  while (!bytes.empty()) {
    const result<std::size_t> moved = co_await step(socket, bytes);
    if (!moved) co_return moved.error();
    if (*moved == 0) {
      co_return error{errc::disconnected, "read a socket"}.with_cause("the peer closed it");
    }
    bytes = bytes.subspan(*moved);
  }
  co_return {};
}

task<result<stream_socket>> accept_on(std::shared_ptr<socket_state> listener) {
  listener->mark_listening();
  const auto take = [](int fd) {
    int accepted = -1;
    // A connection that died in the backlog is not the listener's failure.
    while ((accepted = ::accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) < 0 &&
           errno == ECONNABORTED) {
    }
    return accepted;
  };
  const auto accepted = co_await socket_state::retry(listener, direction::in, "accept", take);
  if (!accepted) co_return accepted.error();
  co_return stream_socket{file_descriptor{static_cast<int>(*accepted)}};
}

}  // namespace

result<socket_address> detail::address_from(decltype(::getsockname) query, int fd) {
  sockaddr_storage storage{};
  auto* const native = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (query(fd, native, &size) != 0) return error::from_errno(errno, "get a socket's address");
  if (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) {
    return error::from_errno(EAFNOSUPPORT, "get a socket's address");
  }
  return socket_address{*native};
}

namespace detail {

socket_handle::socket_handle(file_descriptor fd)
    : state_(std::make_shared<socket_state>(std::move(fd))) {}

socket_handle& socket_handle::operator=(socket_handle&& other) noexcept {
  socket_handle taken{std::move(other)};
  state_.swap(taken.state_);
  return *this;
}

socket_handle::~socket_handle() {
  if (state_) state_->release();
}

const std::shared_ptr<socket_state>& socket_handle::state() const noexcept {
  expects(state_ != nullptr, "a socket that was moved from must not be used");
  return state_;
}

}  // namespace detail

task<result<stream_socket>> stream_socket::connect(socket_address peer,
                                                   std::optional<socket_address> source) {
  constexpr literal operation = "connect to";
  const auto with_context = [&peer, operation](const error& failure) {
    return failure.with_operation(operation).with_peer(peer.to_string());
  };
  result<file_descriptor> fd = open_towards(peer, source);
  if (!fd) co_return with_context(fd.error());

  // Calling connect again tells how the first call ended.
  const auto attempt = [&peer](int socket) {
    if (::connect(socket, peer.native_handle(), peer.native_size()) == 0) return 0;
    if (errno == EINPROGRESS || errno == EALREADY) errno = EAGAIN;
    return -1;
  };
  stream_socket socket{std::move(*fd)};
  const auto connected =
      co_await socket_state::retry(socket.handle_.state(), direction::out, operation, attempt);
  if (!connected) {
    const int number = connected.error().system_code();
    co_return with_context(number != 0 ? detail::explain_connect_error(number, peer, source)
                                       : connected.error());
  }
  const result<void> genuine = refuse_self_connection(socket);
  if (!genuine) co_return with_context(genuine.error());
  co_return socket;
}

task<result<std::size_t>> stream_socket::read_some(std::span<std::byte> into) {
  detail::expects(!into.empty(), "read_some needs room for a byte");
  return receive_some(handle_.state(), into);
}

task<result<void>> stream_socket::read_exactly(std::span<std::byte> into) {
  return move_all(handle_.state(), into, receive_some);
}

task<result<void>> stream_socket::write_all(std::span<const std::byte> bytes) {
  return move_all(handle_.state(), bytes, send_some);
}

file_descriptor stream_socket::release() noexcept { return handle_.state()->release(); }
void stream_socket::close() noexcept { handle_.state()->release(); }
int stream_socket::native_handle() const noexcept { return handle_.state()->fd(); }

result<socket_address> stream_socket::local_address() const {
  return detail::address_from(::getsockname, native_handle());
}

result<socket_address> stream_socket::peer_address() const {
  return detail::address_from(::getpeername, native_handle());
}

result<socket_listener> socket_listener::listen(socket_address local) {
  const auto with_context = [&local](const error& failure) {
    return failure.with_operation("listen on").with_peer(local.to_string());
  };
  if (const result<void> usable = detail::check_local_address(local); !usable) {
    return with_context(usable.error());
  }
  file_descriptor fd = open_tcp(local);
  if (fd) enable(fd, SOL_SOCKET, SO_REUSEADDR);
  if (!fd || ::bind(fd.get(), local.native_handle(), local.native_size()) != 0 ||
      ::listen(fd.get(), SOMAXCONN) != 0) {
    return with_context(detail::explain_bind_error(errno, local));
  }
  const result<socket_address> bound = detail::address_from(::getsockname, fd.get());
  if (!bound) return bound.error();
  return socket_listener{std::move(fd), *bound};
}

task<result<stream_socket>> socket_listener::accept() { return accept_on(handle_.state()); }
file_descriptor socket_listener::release() noexcept { return handle_.state()->release(); }
void socket_listener::close() noexcept { handle_.state()->release(); }
int socket_listener::native_handle() const noexcept { return handle_.state()->fd(); }

}  // namespace adverb
