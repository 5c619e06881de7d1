#include <deque>
#include <map>

#include "support/connection.hpp"

namespace adverb::test {
namespace {

/// A server whose connections all receive from one queue.
struct sharing_server {
  static task<sharing_server> make(shared_receive_queue_options options) {
    const std::string at = address_under_test();
    listener server = must(co_await listen(at, usual_options()));
    const connection probe = co_await connected_to(server, 8);
    const device on = probe.server.device();
    const protection_domain domain = must(protection_domain::create({&on, 1}));
    sharing_server made{std::move(server), must(shared_receive_queue::create(domain, on, options))};
    co_return made;
  }

  task<connection> join(std::uint8_t rnr_retry = 0) {
    auto accept = [&]() -> task<queue_pair> {
      connection_request request = must(co_await server.next_request());
      queue_pair_options options = usual_options();
      options.receive_queue = &*queue;
      options.rnr_retry = rnr_retry;
      queue_pair qp = must(request.prepare(options));
      must(co_await qp.establish());
      co_return qp;
    };
    auto [client, accepted] =
        co_await when_all(connect(server.local_address(), usual_options()), accept());
    co_return connection{must(std::move(client)), std::move(accepted), 8 * kib};
  }

  /// Checks that all `count` buffers take a message from `link`.
  task<> check_buffers(connection& link, std::size_t count) {
    fill(link.local.bytes(), 1);
    std::vector<shared_receive> kept;
    while (kept.size() < count) {
      must(co_await link.client.send(link.local.slice(0, 100)));
      kept.push_back(must(co_await queue->recv()));
      CHECK(kept.back().completion.queue_pair_number() == link.server.number());
      CHECK(holds(kept.back().buffer.bytes().first(100), 1));
    }
  }

  listener server;
  std::optional<shared_receive_queue> queue;
};

CONFORMANCE_CASE("connections share a receive queue, and each message names its own") {
  sharing_server server = co_await sharing_server::make({.depth = 4});
  std::deque<connection> links;
  while (links.size() < 3) links.push_back(co_await server.join());
  for (std::size_t round = 0; round < 10; ++round) {
    std::map<std::uint32_t, std::size_t> sizes;
    for (connection& link : links) {
      const std::size_t size = sizes[link.server.number()] = (round * 100) + sizes.size();
      fill(link.local.bytes(), size);
      must(co_await link.client.send(link.local.slice(0, size)));
    }
    while (!sizes.empty()) {
      const shared_receive got = must(co_await server.queue->recv());
      const std::size_t size = sizes.at(got.completion.queue_pair_number());
      CHECK(got.completion.byte_length() == size);
      CHECK(holds(got.buffer.bytes().first(size), size));
      sizes.erase(got.completion.queue_pair_number());
    }
  }
  check_mentions(error_of(co_await links[0].server.recv(links[0].target), errc::invalid_argument),
                 "shared");
}

CONFORMANCE_CASE("a stopped wait on a shared queue loses nothing, and ends no connection") {
  sharing_server server = co_await sharing_server::make({.depth = 2});
  connection link = co_await server.join();
  must_fail(co_await with_timeout(5ms, server.queue->recv()), errc::timed_out);
  co_await server.check_buffers(link, 2);
}

CONFORMANCE_CASE("a message waits for a shared buffer where the device can retry") {
  sharing_server server = co_await sharing_server::make({.depth = 2});
  connection link = co_await server.join(rnr_retry_forever);
  std::vector<task<outcome>> sends;
  while (sends.size() < 20)
    sends.push_back(as_task(link.client.send(link.local.slice(0, sends.size()))));
  auto receive_slowly = [&]() -> task<> {
    must(co_await sleep_for(20ms));
    if (!link.can().receiver_not_ready_retry) co_return co_await check_ended(link.client);
    for (std::size_t i = 0; i < 20; ++i) {
      const shared_receive got = must(co_await server.queue->recv());
      CHECK(got.completion.byte_length() == i);
    }
  };
  co_await when_all(when_all(std::move(sends)), receive_slowly());
}

CONFORMANCE_CASE("connections that fail or close give their shared buffers back") {
  sharing_server server = co_await sharing_server::make({.depth = 3, .buffer_size = 1024});
  for (int round = 0; round < 6; ++round) {
    connection link = co_await server.join(round % 2 == 0 ? 0 : rnr_retry_forever);
    static_cast<void>(co_await link.client.send(link.local.slice(0, 1025)));
    must(co_await link.server.wait_closed());
    connection idle = co_await server.join();
  }
  connection link = co_await server.join();
  co_await server.check_buffers(link, 3);
}

CONFORMANCE_CASE("destroying a shared queue ends its connections and fails its waiters") {
  sharing_server server = co_await sharing_server::make({});
  connection link = co_await server.join();
  must(co_await link.client.send(link.local.slice(0, 1)));
  const shared_receive kept = must(co_await server.queue->recv());
  auto destroy = [&]() -> task<> {
    co_await yield();
    server.queue.reset();
  };
  auto both = co_await when_all(server.queue->recv(), destroy());
  must_fail(std::get<0>(both), errc::closed);
  check_mentions(error_of(link.server.status(), errc::disconnected), "shared receive queue");
  CHECK(is_zero(kept.buffer.bytes()));
}

TASK_TEST_CASE("a shared queue is refused where it can't work") {
  const device on = device::builtin();
  const protection_domain domain = must(protection_domain::create({&on, 1}));
  const protection_domain other = must(protection_domain::create({&on, 1}));
  must_fail(shared_receive_queue::create(domain, on, {.depth = 0}), errc::invalid_argument);
  must_fail(shared_receive_queue::create(domain, on, {.depth = UINT32_MAX}), errc::too_large);
  const shared_receive_queue queue = must(shared_receive_queue::create(domain, on));
  must_fail(co_await listen("tcp://127.0.0.1:0", {.receive_queue = &queue}),
            errc::invalid_argument);
  const listener server = must(co_await listen("tcp://127.0.0.1:0"));
  must_fail(co_await connect(server.local_address(), {.domain = &other, .receive_queue = &queue}),
            errc::invalid_argument);
}

}  // namespace
}  // namespace adverb::test
