#include <netinet/tcp.h>

#include <thread>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;

bool has_no_delay(const stream_socket& socket) {
  int on = 0;
  socklen_t size = sizeof on;
  return ::getsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, &size) == 0 && on != 0;
}

/// Sends more than the kernel buffers, both ways at once.
task<> exchange_over(socket_listener listener) {
  auto pair = co_await test::connect_to(listener);
  CHECK(pair.client.peer_address().value() == listener.local_address());
  CHECK(pair.server.peer_address().value() == pair.client.local_address().value());
  CHECK(has_no_delay(pair.client));
  CHECK(has_no_delay(pair.server));
  for (const stream_socket* end : {&pair.client, &pair.server}) {
    const int bytes = 1 << 16;
    ::setsockopt(end->native_handle(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  }

  std::vector<std::byte> sent(std::size_t{1} << 20);
  for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::byte>(i % 251);
  std::vector<std::byte> at_server(sent.size());
  std::vector<std::byte> at_client(sent.size());
  const auto [a, b, c, d] =
      co_await when_all(pair.client.write_all(sent), pair.server.write_all(sent),
                        pair.server.read_exactly(at_server), pair.client.read_exactly(at_client));
  for (const result<void>& step : {a, b, c, d}) CHECK(step);
  CHECK((at_server == sent));
  CHECK((at_client == sent));
}

TASK_TEST_CASE("a stream carries bytes both ways at once over IPv4") {
  co_await exchange_over(test::listen_on_loopback());
}

TASK_TEST_CASE("a stream carries bytes both ways at once over IPv6") {
  auto listener = socket_listener::listen(socket_address::parse("::1").value());
  if (!listener) co_return test::skip("no IPv6 loopback: " + listener.error().message());
  co_await exchange_over(std::move(*listener));
}

TASK_TEST_CASE("connect uses the source address that it is given") {
  socket_listener listener = test::listen_on_loopback();
  const socket_address source = socket_address::parse("127.0.0.2").value();
  const auto client = co_await stream_socket::connect(listener.local_address(), source);
  CHECK(client.value().local_address().value().ip() == "127.0.0.2");

  const auto taken =
      co_await stream_socket::connect(listener.local_address(), listener.local_address());
  CHECK(taken == errc::address_in_use);
  CHECK(taken.error().message().find("as the source") != std::string::npos);
}

TASK_TEST_CASE("connecting to a port that does not listen is refused, and names the peer") {
  socket_listener listener = test::listen_on_loopback();
  auto pair = co_await test::connect_to(listener);
  // The open connection keeps the port from being given to anybody else.
  listener.close();
  const auto refused = co_await stream_socket::connect(listener.local_address());
  CHECK(refused == errc::refused);
  CHECK(refused.error().message().starts_with(
      fmt::format("connect to {}: refused", listener.local_address())));
}

TASK_TEST_CASE("closing a listener fails its accept and frees its port at once") {
  socket_listener listener = test::listen_on_loopback();
  CHECK(socket_listener::listen(listener.local_address()) == errc::address_in_use);
  std::optional<result<stream_socket>> accepted;
  test::start(listener.accept(), accepted);
  co_await test::settle();
  listener.close();
  CHECK(socket_listener::listen(listener.local_address()));
  co_await test::settle();
  CHECK(accepted.value() == errc::closed);
}

TASK_TEST_CASE("destroying a socket fails its read and sends FIN without another turn") {
  socket_listener listener = test::listen_on_loopback();
  auto pair = co_await test::connect_to(listener);
  std::array<std::byte, 1> byte{};
  std::optional<result<std::size_t>> read;
  test::start(pair.client.read_some(byte), read);
  co_await test::settle();
  {
    const stream_socket gone = std::move(pair.client);
  }
  CHECK(test::becomes_readable(pair.server.native_handle(), 20s));
  const result<std::size_t> end = co_await pair.server.read_some(byte);
  CHECK(end.value() == 0);
  co_await test::settle();
  CHECK(read.value() == errc::closed);
}

TASK_TEST_CASE("a peer that is gone is disconnected, for an exact read and for writes") {
  socket_listener listener = test::listen_on_loopback();
  auto pair = co_await test::connect_to(listener);
  std::array<std::byte, 4> bytes{};
  (co_await pair.client.write_all(std::span{bytes}.first(2))).value();
  pair.client.close();
  const result<void> cut_short = co_await pair.server.read_exactly(bytes);
  CHECK(cut_short == errc::disconnected);

  result<void> written;
  while (written) written = co_await pair.server.write_all(bytes);
  CHECK(written == errc::disconnected);
  written = co_await pair.client.write_all(bytes);
  CHECK(written == errc::closed);
}

TASK_TEST_CASE("an accept or a read that timed out loses nothing") {
  socket_listener listener = test::listen_on_loopback();
  const auto nobody = co_await with_timeout(1ms, listener.accept());
  CHECK(nobody == errc::timed_out);
  auto pair = co_await test::connect_to(listener);

  std::array<std::byte, 8> into{};
  const auto nothing = co_await with_timeout(1ms, pair.server.read_some(into));
  CHECK(nothing == errc::timed_out);
  const std::array sent{std::byte{7}};
  (co_await pair.client.write_all(sent)).value();
  const auto stopped = co_await test::already_stopped(pair.server.read_some(into));
  CHECK(stopped == errc::cancelled);
  const auto got = co_await pair.server.read_some(into);
  CHECK(got.value() == 1);
  CHECK(into[0] == sent[0]);
}

TASK_TEST_CASE("a released descriptor works on another thread's reactor") {
  socket_listener listener = test::listen_on_loopback();
  auto pair = co_await test::connect_to(listener);
  std::array<std::byte, 1> byte{};
  const auto waited = co_await with_timeout(0s, pair.server.read_some(byte));
  CHECK(waited == errc::timed_out);

  const std::jthread other{[fd = pair.server.release()]() mutable {
    test::run([&]() -> task<> {
      stream_socket moved{std::move(fd)};
      const std::array sent{std::byte{9}};
      (co_await moved.write_all(sent)).value();
    });
  }};
  CHECK(pair.server.native_handle() == -1);
  (co_await pair.client.read_exactly(byte)).value();
  CHECK(byte[0] == std::byte{9});
}

TASK_TEST_CASE("a blocking socket that is taken over does not block the reactor") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  stream_socket near{file_descriptor{ends[0]}};
  const stream_socket far{file_descriptor{ends[1]}};
  std::vector<std::byte> bytes(std::size_t{8} << 20);
  const auto read = co_await with_timeout(0s, near.read_some(bytes));
  const auto written = co_await with_timeout(0s, near.write_all(bytes));
  CHECK(read == errc::timed_out);
  CHECK(written == errc::timed_out);
  CHECK(near.local_address() == errc::unsupported);
}

}  // namespace
}  // namespace adverb
