#include <deque>
#include <map>
#include <set>

#include "support/connection.hpp"
#include "support/rare_state_counts.hpp"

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
      CHECK(kept.back().queue_pair_id == link.server.id());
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

CONFORMANCE_CASE("a message that outlives its connection is not taken for a later one's") {
  sharing_server server = co_await sharing_server::make({.depth = 8});
  std::set<std::uint64_t> ids;
  std::set<std::uint32_t> numbers;
  std::vector<std::pair<std::uint64_t, std::uint32_t>> senders;
  while (senders.size() < 4) {
    connection link = co_await server.join();
    senders.emplace_back(link.server.id(), link.server.number());
    CHECK(ids.insert(link.server.id()).second);
    CHECK(ids.insert(link.client.id()).second);
    CHECK(numbers.insert(link.server.number()).second);
    const std::uint64_t before = reactor_counters::current().total.bytes_received;
    must(co_await link.client.send(link.local.slice(0, senders.size())));
    auto arrived = [&] { return reactor_counters::current().total.bytes_received > before; };
    co_await eventually(arrived);
  }
  const connection unshared = co_await connected_to(server.server, 8);
  CHECK_FALSE(numbers.contains(unshared.client.number()));
  CHECK_FALSE(numbers.contains(unshared.server.number()));
  for (std::size_t i = 0; i < senders.size(); ++i) {
    shared_receive got = must(co_await server.queue->recv());
    CHECK(got.queue_pair_id == senders[i].first);
    const auto [buffer, completion] = std::move(got);
    CHECK(completion.queue_pair_number() == senders[i].second);
    CHECK(completion.byte_length() == i + 1);
    CHECK(buffer.bytes().size() == 4096);
  }
}

CONFORMANCE_CASE("connections that end in the middle of a message give their shared buffers back") {
  constexpr std::size_t depth = 3;
  sharing_server server = co_await sharing_server::make({.depth = depth, .buffer_size = 4 * mib});
  for (std::size_t round = 0; round < 2 * depth; ++round) {
    connection link = co_await server.join();
    // Soft-RoCE's driver itself loses a half-filled buffer, so there a message is one packet.
    const bool soft_roce = link.server.device().name().starts_with("rxe");
    const region large = must(link.client.domain().allocate(soft_roce ? 256 : 4 * mib));
    auto end = [&]() -> task<> {
      co_await yield();
      must(co_await sleep_for(round / 2 * 1ms));
      (round % 2 == 0 ? link.server : link.client).abort();
      must(co_await link.server.wait_closed());
      must(co_await link.client.wait_closed());
    };
    co_await when_all(link.client.send(large), end());
    // The message may have been whole after all.
    for (bool more = true; more;) {
      const result<shared_receive> whole = co_await with_timeout(150ms, server.queue->recv());
      more = whole.has_value();
    }
  }
  connection link = co_await server.join();
  co_await server.check_buffers(link, depth);
}

CONFORMANCE_CASE("an idle connection leaves a shared queue without a pause, and its peer hears") {
  sharing_server server = co_await sharing_server::make({});
  const rare_state_counts reached;
  connection link = co_await server.join();
  link.server.abort();
  CHECK(link.server.native_handle() == nullptr);
  CHECK(reached.of("paused for a flush") == 0);
  co_await check_ended(link.client);
}

CONFORMANCE_CASE("a connection with requests in flight leaves a shared queue") {
  sharing_server server = co_await sharing_server::make({.depth = 2});
  connection link = co_await server.join();
  const region from = must(link.client.domain().allocate(16 * mib, any_access));
  const region into = must(link.server.domain().allocate(16 * mib, any_access));
  std::function<void()> abort = [&] { link.server.abort(); };
  const remote_slice source = must(link.client.describe(from));
  const outcome read = co_await interrupted(as_task(link.server.read(into, source)), abort);
  CHECK((read || read == errc::closed));
  co_await check_ended(link.client);
  connection next = co_await server.join();
  co_await server.check_buffers(next, 2);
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
