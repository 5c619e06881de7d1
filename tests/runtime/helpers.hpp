#pragma once

#include <adverb/runtime.hpp>

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace adverb::test {

/// Ends only when it is stopped.
inline auto forever() { return sleep_for(std::chrono::hours{1}); }

/// Lets the coroutines that are ready, and those that they wake, reach their next real wait.
inline task<> settle() {
  for (int i = 0; i < 8; ++i) co_await yield();
}

/// Awaits `work` in the reactor's own scope, and puts what it gives in `outcome`.
template <awaitable Work>
void start(Work work, std::optional<await_result_t<Work>>& outcome) {
  reactor::current().spawn(detail::store(std::move(work), outcome, [] {}));
}

/// Awaits `work` in a task that was asked to stop beforehand.
template <awaitable Work>
task<await_result_t<Work>> already_stopped(Work work) {
  auto race = co_await when_any(std::suspend_never{}, std::move(work));
  co_return std::move(std::get<1>(race.results));
}

inline task<> throw_next_turn(const char* message) {
  co_await yield();
  throw std::runtime_error{message};
}

/// The message of what `work` throws.
template <awaitable Work>
task<std::string> thrown_by(Work work) {
  try {
    static_cast<void>(co_await work);
  } catch (const std::exception& thrown) {
    co_return thrown.what();
  }
  co_return "nothing";
}

/// A non-blocking pipe.
struct pipe_ends {
  pipe_ends() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_NONBLOCK) != 0) throw exception{error::from_errno(errno, "pipe")};
    reader = file_descriptor{ends[0]};
    writer = file_descriptor{ends[1]};
  }

  bool put() const { return ::write(writer.get(), "x", 1) == 1; }

  bool take() const {
    char byte = 0;
    return ::read(reader.get(), &byte, 1) == 1;
  }

  file_descriptor reader;
  file_descriptor writer;
};

/// Asks the kernel directly, without running any reactor.
inline bool becomes_readable(int fd, std::chrono::milliseconds limit) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(limit.count())) == 1;
}

inline socket_listener listen_on_loopback(std::string_view ip = "127.0.0.1") {
  return socket_listener::listen(socket_address::parse(ip).value()).value();
}

struct socket_pair {
  stream_socket client;
  stream_socket server;
};

inline task<socket_pair> connect_to(socket_listener& listener) {
  auto [client, server] =
      co_await when_all(stream_socket::connect(listener.local_address()), listener.accept());
  co_return socket_pair{std::move(client).value(), std::move(server).value()};
}

}  // namespace adverb::test
