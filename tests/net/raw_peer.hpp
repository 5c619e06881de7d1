#pragma once

// The built-in device's wire format, written out a second time, apart from the library's code.

#include <cstdint>
#include <string_view>
#include <vector>

#include "support/connection.hpp"
#include "support/hex.hpp"

namespace adverb::test {

/// The hexadecimal digits of a little-endian number.
template <std::unsigned_integral Number>
std::string little(Number value) {
  std::string text;
  for (std::size_t i = 0; i < sizeof value; ++i)
    text += fmt::format("{:02x}", (value >> (8 * i)) & 0xffU);
  return text;
}

inline constexpr std::size_t greeting_size = 208;
inline constexpr std::size_t header_size = 32;
/// Magic, version, kind, RNR retries, outgoing and incoming READs, and queue pair number.
inline constexpr std::string_view connect_greeting = "616476 01 01 00 10 10 2a000000";
inline constexpr std::string_view accept_greeting = "616476 01 02 00 10 10 2a000000";

/// A TCP socket on loopback, through which a test plays the other end by hand.
class raw_peer {
 public:
  explicit raw_peer(stream_socket socket) noexcept : socket_(std::move(socket)) {}

  static task<raw_peer> connect_to(const listener& server) {
    const address at = must(address::parse(server.local_address()));
    const socket_address where = must(socket_address::parse(at.host(), at.port()));
    co_return raw_peer{must(co_await stream_socket::connect(where))};
  }

  task<> send(std::string_view hex, std::size_t size = 0) { return send(from_hex(hex, size)); }
  task<> send(bytes wire) { must(co_await socket_.write_all(wire)); }

  /// Checks the next bytes.
  task<> expect(std::string_view hex, std::size_t size = 0) { return expect(from_hex(hex, size)); }

  task<> expect(bytes wanted) {
    bytes got(wanted.size());
    must(co_await socket_.read_exactly(got));
    CHECK(to_hex(got) == to_hex(wanted));
  }

  /// Checks the next header, past any `counters` frames that only show a payload to be arriving.
  task<> expect_after_signs_of_life(std::string_view sign, std::string_view hex) {
    bytes got = from_hex(sign, header_size);
    const bytes skipped = got;
    while (got == skipped) must(co_await socket_.read_exactly(got));
    CHECK(to_hex(got) == to_hex(from_hex(hex, header_size)));
  }

  task<> skip(std::size_t size) {
    bytes got(size);
    must(co_await socket_.read_exactly(got));
  }

  /// Reads until the other end hangs up.
  task<> until_closed() {
    bytes got(64 * kib);
    for (;;) {
      const result<std::size_t> count = co_await socket_.read_some(got);
      if (count.value_or(0) == 0) co_return;
    }
  }

  void close() noexcept { socket_.close(); }

 private:
  stream_socket socket_;
};

/// A queue pair of the library's, accepted from a raw peer.
struct raw_connection {
  static task<raw_connection> make(listener& server) {
    raw_peer peer = co_await raw_peer::connect_to(server);
    co_await peer.send(connect_greeting, greeting_size);
    queue_pair qp = must(co_await server.accept());
    co_await peer.skip(greeting_size);
    region memory = must(qp.domain().allocate(mib, any_access));
    const remote_slice open = must(qp.describe(memory));
    raw_connection made{std::move(memory), open, std::move(peer), std::move(qp)};
    co_return made;
  }

  region memory;
  remote_slice open;
  raw_peer peer;
  queue_pair qp;
};

inline task<listener> loopback_listener(queue_pair_options options = {.rnr_retry = 0}) {
  co_return must(co_await listen("tcp://127.0.0.1:0", options));
}

}  // namespace adverb::test
