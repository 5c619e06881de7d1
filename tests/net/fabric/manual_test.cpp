#include <cstring>

#include "fabric.hpp"
#include "support/hex.hpp"

namespace adverb::test {
namespace {

task<connection> connected_by_hand(queue_pair_options options) {
  const device first = device_named("rxe0");
  const device second = device_named("rxe1");
  queue_pair near = must(co_await queue_pair::create(second, options));
  queue_pair far = must(co_await queue_pair::create(first, options));
  const queue_pair_address told = must(queue_pair_address::decode(must(far.address()).encode()));
  const queue_pair_address own = must(near.address());
  must(co_await near.connect(told));
  must(co_await far.connect(own));
  co_return connection{std::move(near), std::move(far), kib};
}

CONFORMANCE_CASE("two queue pairs that know each other's address carry every operation") {
  connection link = co_await connected_by_hand({});
  co_await check_alive(link);
  CHECK(must(co_await link.client.fetch_add(link.remote.slice(0, 8), 1)) == 0);
  CHECK(link.client.local_address() == "rxe1:1");
  CHECK(link.client.peer_address() == fmt::format("GID 10.77.0.1 QPN {}", link.server.number()));

  link.server.abort();
  must_fail(link.server.address(), errc::closed);
  must_fail(co_await link.client.read(link.local, link.remote), errc::disconnected);
}

CONFORMANCE_CASE("a wrong call leaves a queue pair that is made by hand usable") {
  const device on = device_named("rxe0");
  const queue_pair_options by_ipv6{.source = must(socket_address::parse("fd77::1"))};
  queue_pair qp = must(co_await queue_pair::create(on, by_ipv6));
  const queue_pair_address own = must(qp.address());
  CHECK(to_string(own.gid) == "fd77::1");
  must_fail(co_await qp.send(registered_slice{}), errc::invalid_state);
  must_fail(co_await qp.establish(), errc::invalid_state);
  must_fail(co_await qp.connect({.number = 17}), errc::invalid_address);
  must_fail(co_await qp.connect({.gid = own.gid, .mtu_bytes = 1500}), errc::invalid_address);
  const rdma_gid ipv4 = must(rdma_port::list({.gid = "10.77.0.1"})).at(0).gid;
  check_mentions(error_of(co_await qp.connect({.gid = ipv4}), errc::invalid_address), "IP version");
  must(co_await qp.connect(own));
  must_fail(co_await qp.connect(own), errc::invalid_state);
  must(qp.status());

  const queue_pair_options no_rdma{.transports = {transport::tcp}};
  must_fail(co_await queue_pair::create(on, no_rdma), errc::invalid_argument);
  CHECK(must(rdma_port::list(no_rdma)).empty());
  const device iwarp = device_named("siw0");
  must_fail(co_await queue_pair::create(iwarp), errc::unsupported);
  check_mentions(error_of(co_await queue_pair::create(on, {.devices = "rxe1"}), errc::no_device),
                 "10.77.0.2 on rxe1:1");
}

CONFORMANCE_CASE("connecting by hand to a GID that no route leads to fails, and says so") {
  const device on = device_named("rxe0");
  queue_pair qp = must(co_await queue_pair::create(on));
  queue_pair_address nowhere = must(qp.address());
  nowhere.gid.bytes[13] = 79;
  check_mentions(error_of(co_await qp.connect(nowhere), errc::unreachable), "no path to 10.79.0.1");
}

/// ibv_rc_pingpong tells its address as text, and fills its messages with 0x7b. With -c its client
/// clears the first byte of each page, and its server checks that.
class pingpong_peer {
 public:
  static constexpr std::size_t rounds = 20;
  static constexpr std::size_t message_bytes = 16 * kib;

  explicit pingpong_peer(queue_pair qp)
      : memory_(must(qp.domain().allocate(2 * message_bytes))),
        qp_(std::move(qp)),
        incoming_(qp_.prepare_recv(memory_.slice(0, message_bytes))) {
    must(incoming_.post());
    for (std::size_t i = 0; i < message_bytes; ++i)
      outgoing().bytes()[i] = i % 4096 == 0 ? std::byte{} : std::byte{0x7b};
  }

  static std::string command(std::string_view rest) {
    const rdma_port port = must(rdma_port::list({.devices = "rxe0"})).front();
    return fmt::format("ibv_rc_pingpong -d rxe0 -g {} -c -e -n {} -s {} {}", port.gid_index, rounds,
                       message_bytes, rest);
  }

  task<> tell(stream_socket& socket) {
    const queue_pair_address own = must(qp_.address());
    const std::string text = fmt::format("{:04x}:{:06x}:{:06x}:{}", own.lid, own.number, own.psn,
                                         to_hex(std::as_bytes(std::span{own.gid.bytes})));
    must(co_await socket.write_all(std::as_bytes(std::span{text.c_str(), text.size() + 1})));
  }

  task<> hear_and_connect(stream_socket& socket) {
    std::string text(sizeof "0000:000000:000000:00000000000000000000000000000000", '\0');
    must(co_await socket.read_exactly(std::as_writable_bytes(std::span{text})));
    queue_pair_address peer{
        .number = static_cast<std::uint32_t>(std::stoul(text.substr(5), nullptr, 16)),
        .psn = static_cast<std::uint32_t>(std::stoul(text.substr(12), nullptr, 16))};
    std::memcpy(peer.gid.bytes.data(), from_hex(text.substr(19, 32)).data(), 16);
    must(co_await qp_.connect(peer));
  }

  task<> play(bool serves) {
    for (std::size_t round = 0; round < rounds; ++round) {
      if (!serves) must(co_await qp_.send(outgoing()));
      const work_completion received = must(co_await incoming_.completion());
      CHECK(received.byte_length() == message_bytes);
      CHECK(same(memory_.bytes().first(message_bytes), outgoing().bytes()));
      fill(memory_.bytes().first(message_bytes), round);
      must(incoming_.post());
      if (serves) must(co_await qp_.send(outgoing()));
    }
  }

 private:
  [[nodiscard]] registered_slice outgoing() const {
    return memory_.slice(message_bytes, message_bytes);
  }

  region memory_;
  queue_pair qp_;
  receive_request incoming_;
};

task<> check_pingpong_ends_well(process& stock) {
  co_await check_succeeds(stock, "20 iters in");
  CHECK(stock.output().find("invalid data") == std::string::npos);
}

CONFORMANCE_CASE("a queue pair that is made by hand serves ibv_rc_pingpong") {
  const device on = device_named("rxe1");
  pingpong_peer server{must(co_await queue_pair::create(on))};
  socket_listener bootstrap =
      must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))));
  process stock{
      pingpong_peer::command(fmt::format("-p {} 127.0.0.1", bootstrap.local_address().port()))};
  stream_socket socket = must(co_await bootstrap.accept());
  co_await server.hear_and_connect(socket);
  co_await server.tell(socket);
  co_await server.play(true);
  co_await check_pingpong_ends_well(stock);
}

CONFORMANCE_CASE("a queue pair that is made by hand is a client of ibv_rc_pingpong") {
  const device on = device_named("rxe1");
  pingpong_peer client{must(co_await queue_pair::create(on))};
  process stock{pingpong_peer::command("-p 18515")};
  const socket_address bootstrap = must(socket_address::parse("127.0.0.1", 18515));
  result<stream_socket> socket = error{errc::refused};
  while (socket == errc::refused) {
    must(co_await sleep_for(20ms));
    socket = co_await stream_socket::connect(bootstrap);
  }
  co_await client.tell(socket.value());
  co_await client.hear_and_connect(*socket);
  must(co_await socket->write_all(std::as_bytes(std::span{"done"})));
  co_await client.play(false);
  co_await check_pingpong_ends_well(stock);
}

}  // namespace
}  // namespace adverb::test
