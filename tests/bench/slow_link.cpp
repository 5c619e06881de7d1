// Relays a free loopback port to another, as a link with a bandwidth and a delay would, for a
// kernel that has no netem. All connections share the link. It ends TCP on both sides, so it loses
// nothing and has no congestion window of its own.
//
// usage: adverb-bench-slow-link TO_PORT MIB_PER_SECOND ROUND_TRIP_MILLISECONDS

#include <adverb/adverb.hpp>

#include <sys/socket.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/server.hpp"

namespace {

using adverb::duration;
using adverb::result;
using adverb::stream_socket;
using adverb::task;
using adverb::time_point;

constexpr int most_chunk_bytes = 64 << 10;

/// One direction of the link.
struct wire {
  double bytes_per_second;
  duration round_trip;
  /// When the last byte that is queued will have left.
  time_point free_at;
};

struct chunk {
  std::vector<std::byte> bytes;
  time_point arrives_at;
};

/// Reads only while the wire's queue is shorter than a round trip: one bandwidth-delay product.
task<void> take(stream_socket& from, wire& way, adverb::bounded_queue<chunk>& on_the_way) {
  std::vector<std::byte> buffer(most_chunk_bytes);
  for (;;) {
    const duration excess = way.free_at - adverb::now() - way.round_trip;
    if (excess > duration::zero()) static_cast<void>(co_await adverb::sleep_for(excess));
    const result<std::size_t> size = co_await from.read_some(buffer);
    if (!size || *size == 0) break;
    const std::chrono::duration<double> sending{static_cast<double>(*size) / way.bytes_per_second};
    way.free_at = std::max(way.free_at, adverb::now()) + std::chrono::round<duration>(sending);
    chunk taken{{buffer.data(), buffer.data() + *size}, way.free_at + (way.round_trip / 2)};
    const result<void> queued = co_await on_the_way.push(std::move(taken));
    if (!queued) break;
  }
  on_the_way.close();
}

task<void> deliver(adverb::bounded_queue<chunk>& on_the_way, stream_socket& to) {
  while (const auto next = co_await on_the_way.pop()) {
    const duration early = next->arrives_at - adverb::now();
    if (early > duration::zero()) static_cast<void>(co_await adverb::sleep_for(early));
    const result<void> written = co_await to.write_all(next->bytes);
    if (!written) break;
  }
  on_the_way.close();
  ::shutdown(to.native_handle(), SHUT_WR);
}

task<void> carry(stream_socket& from, wire& way, stream_socket& to) {
  // The kernel would otherwise grow this buffer into a second, longer queue.
  const int room = 4 * most_chunk_bytes;
  ::setsockopt(from.native_handle(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  adverb::bounded_queue<chunk> on_the_way{1024};
  co_await adverb::when_all(take(from, way, on_the_way), deliver(on_the_way, to));
}

struct relay {
  task<void> forward(stream_socket client) {
    result<stream_socket> server = co_await stream_socket::connect(target);
    if (!server) co_return;
    co_await adverb::when_all(carry(client, out, *server), carry(*server, back, client));
  }

  task<result<void>> operator()(adverb::scope& connections) {
    for (;;) {
      result<stream_socket> client = co_await entrance.accept();
      if (client == adverb::errc::cancelled) co_return {};
      if (!client) co_return client.error();
      connections.spawn(forward(std::move(*client)));
    }
  }

  adverb::socket_listener entrance;
  adverb::socket_address target;
  wire out;
  wire back;
};

adverb::socket_address loopback(int port) {
  return adverb::socket_address::parse("127.0.0.1", static_cast<std::uint16_t>(port)).value();
}

task<void> serve(int to_port, wire each_way) {
  sample::server_process process;
  relay link{adverb::socket_listener::listen(loopback(0)).value(), loopback(to_port), each_way,
             each_way};
  const std::string address =
      fmt::format("tcp://127.0.0.1:{}", link.entrance.local_address().port());
  co_await process.run(address, adverb::with_scope(link));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3) return 2;
  const wire each_way{std::stod(words[1]) * (1U << 20U),
                      std::chrono::milliseconds{std::stoi(words[2])}};
  adverb::reactor{}.run(serve(std::stoi(words[0]), each_way));
}
