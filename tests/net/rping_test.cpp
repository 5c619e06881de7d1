#include <endian.h>

#include <cstring>

#include "listening.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

// In each of rping's rounds the client advertises a text, which the server READs, and then an empty
// buffer, to which the server WRITEs the text back. The server answers each advertisement with a
// message of the same size.

constexpr std::size_t rounds = 10;
constexpr std::array<std::uint32_t, 2> text_sizes{64, 60'000};

/// All big-endian.
struct advertisement {
  std::uint64_t address;
  std::uint32_t key;
  std::uint32_t size;
};

class rping_peer {
 public:
  explicit rping_peer(queue_pair qp)
      : messages_(must(qp.domain().allocate(2 * sizeof(advertisement)))),
        buffers_(must(qp.domain().allocate(128 * kib, any_access))),
        qp_(std::move(qp)),
        incoming_(qp_.prepare_recv(messages_.slice(0, sizeof(advertisement)))) {
    must(incoming_.post());
  }

  queue_pair& qp() { return qp_; }

  task<> ping(std::uint32_t size, std::size_t round) {
    const registered_slice text = buffers_.slice(0, size);
    const registered_slice echo = buffers_.slice(size, size);
    // The server sends back a C string.
    fill(text.bytes(), round);
    text.bytes().back() = std::byte{};
    co_await tell(must(qp_.describe(text)));
    co_await hear();
    co_await tell(must(qp_.describe(echo)));
    co_await hear();
    CHECK(same(echo.bytes(), text.bytes()));
  }

  task<> pong(std::uint32_t size, std::size_t round) {
    const registered_slice text = buffers_.slice(0, size);
    const remote_slice source = co_await hear();
    must(co_await qp_.read(text, source));
    const std::string start = fmt::format("rdma-ping-{}: ", round);
    CHECK(same(text.bytes().first(start.size()), std::as_bytes(std::span{start})));
    co_await tell({});
    const remote_slice sink = co_await hear();
    must(co_await qp_.write(text, sink));
    co_await tell({});
  }

 private:
  task<> tell(remote_slice memory) {
    const advertisement wire{htobe64(memory.address()), htobe32(memory.key()),
                             htobe32(static_cast<std::uint32_t>(memory.size()))};
    const registered_slice outgoing = messages_.slice(sizeof wire, sizeof wire);
    std::memcpy(outgoing.bytes().data(), &wire, sizeof wire);
    must(co_await qp_.send(outgoing));
  }

  task<remote_slice> hear() {
    advertisement wire{};
    const work_completion heard = must(co_await incoming_.completion());
    REQUIRE(heard.byte_length() == sizeof wire);
    std::memcpy(&wire, messages_.bytes().data(), sizeof wire);
    must(incoming_.post());
    co_return remote_slice{be64toh(wire.address), be32toh(wire.size), be32toh(wire.key)};
  }

  region messages_;
  region buffers_;
  queue_pair qp_;
  receive_request incoming_;
};

std::string rping(std::string_view role, const std::string& at, std::uint32_t size) {
  const address server = must(address::parse(at));
  return fmt::format("rping {} -V -v -a {} -p {} -S {} -C {}", role, server.host(), server.port(),
                     size, rounds);
}

std::size_t occurrences(std::string_view text, std::string_view word) {
  std::size_t count = 0;
  for (auto at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
    ++count;
  return count;
}

CONFORMANCE_CASE("rping's client validates what an adverb server reads and writes back") {
  listener server = co_await listening();
  for (const std::uint32_t size : text_sizes) {
    CAPTURE(size);
    process client{rping("-c", server.local_address(), size)};
    connection_request request = must(co_await server.next_request());
    rping_peer peer{must(request.prepare())};
    must(co_await peer.qp().establish());
    for (std::size_t round = 0; round < rounds; ++round) co_await peer.pong(size, round);
    must(co_await peer.qp().wait_closed());
    client.wait_for_success();
    // It prints a text only once it has found it equal.
    CHECK(occurrences(client.output(), "ping data: rdma-ping-") == rounds);
  }
}

CONFORMANCE_CASE("an adverb client validates what rping's server reads and writes back") {
  for (const std::uint32_t size : text_sizes) {
    CAPTURE(size);
    listener finds_a_port = co_await listening();
    finds_a_port.close();
    const std::string& at = finds_a_port.local_address();
    process server{rping("-s", at, size)};

    std::optional<rping_peer> peer;
    result<void> established = error{errc::refused};
    while (established == errc::refused) {
      must(co_await sleep_for(50ms));
      peer.emplace(must(co_await prepare_connection(at, usual_options())));
      established = co_await peer->qp().establish();
    }
    must(established);
    for (std::size_t round = 0; round < rounds; ++round) co_await peer->ping(size, round);
    peer.reset();
    server.wait_for_success();
    CHECK(occurrences(server.output(), "server ping data: ") == rounds);
  }
}

}  // namespace
}  // namespace adverb::test
