#include <functional>
#include <semaphore>

#include "support/write_order.hpp"

namespace adverb::test {
namespace {

// Both ends share one reactor, so a loaded machine never holds up one of them alone. The links are
// fast, so it takes a queue of transfers to outlast a limit.

/// Short limits, and memory for transfers that are repeated until they outlast them.
struct long_haul : adverb::detail::pinned {
  long_haul() {
    options.liveness_limit = options.connection.grace_period = limit;
    options.connection.domain = &domain;
    fill(source.bytes(), 1);
  }

  /// How many of `make()` take some limits. On a loaded machine they may take less, and prove less.
  template <class Make>
  task<std::size_t> enough_of(Make make) {
    duration fastest = duration::max();
    for (int i = 0; i < 3; ++i) {
      const time_point start = now();
      co_await make();
      fastest = std::min(fastest, now() - start);
    }
    const duration wanted = in_vm() ? 2 * limit : 3 * limit;
    co_return std::clamp<std::size_t>(static_cast<std::size_t>(wanted / fastest), 2, 1000);
  }

  duration limit = in_vm() ? 1s : 100ms;
  std::size_t size = in_vm() ? 2 * mib : 16 * mib;
  protection_domain domain = must(protection_domain::create());
  region source = must(domain.allocate(size, any_access));
  region target = must(domain.allocate(size, any_access));
  channel_options options = usual_channel_options();
};

template <class Make>
task<> all_at_once(std::size_t count, Make make) {
  std::vector<task<>> all;
  while (all.size() < count) all.push_back(make());
  co_await when_all(std::move(all));
}

template <class Make>
task<> outlast_the_limits(long_haul& haul, Make make) {
  const std::size_t count = co_await haul.enough_of(make);
  std::ranges::fill(haul.target.bytes(), std::byte{});
  co_await all_at_once(count, make);
}

task<> write_it_all(long_haul& haul, channel_pair& link) {
  const remote_slice target = must(link.server.describe(haul.target));
  must(co_await link.client.write(haul.source, target));
}

task<> write_and_flush(long_haul& haul, channel_pair& link) {
  co_await write_it_all(haul, link);
  must(co_await link.client.flush(must(link.server.describe(haul.target))));
}

CONFORMANCE_CASE("WRITEs that outlast the liveness limit leave the channel open") {
  long_haul haul;
  channel_pair link = co_await connected_channels(haul.options);
  const std::size_t count = co_await haul.enough_of([&] { return write_and_flush(haul, link); });
  std::ranges::fill(haul.target.bytes(), std::byte{});
  co_await all_at_once(count, [&] { return write_it_all(haul, link); });
  co_await check_alive(link);
  CHECK(holds(haul.target.bytes(), 1));
}

CONFORMANCE_CASE("READs that outlast the liveness limit leave the channel open") {
  long_haul haul;
  channel_pair link = co_await connected_channels(haul.options);
  const remote_slice source = must(link.server.describe(haul.source));
  auto read = [&]() -> task<> { must(co_await link.client.read(haul.target, source)); };
  co_await outlast_the_limits(haul, read);
  co_await check_alive(link);
  CHECK(holds(haul.target.bytes(), 1));
}

CONFORMANCE_CASE("rendezvous by READs that outlast the liveness limit all succeed") {
  long_haul haul;
  rendezvous producer;
  channel_listener door = co_await listening_for_channels(haul.options);
  auto consume = [&]() -> task<> {
    const rendezvous_options options{transfer_path::read, haul.options};
    rendezvous_client client =
        must(co_await rendezvous_client::connect(door.local_address(), options));
    int keys = 0;
    auto hand_over = [&]() -> task<> {
      const std::string key = std::to_string(++keys);
      auto both =
          when_all(producer.provide(key, haul.source.bytes()), client.recv_buf(key, haul.target));
      const auto [provided, taken] = co_await both;
      must(taken);
      must(provided);
    };
    co_await outlast_the_limits(haul, hand_over);
  };
  co_await while_serving(door.serve(producer), consume());
  CHECK(holds(haul.target.bytes(), 1));
}

task<result<message>> fill_the_grant(long_haul& haul, rpc_context& call, message /*request*/) {
  const remote_slice into = call.grant(0);
  const outcome written = co_await call.channel().write(haul.source.slice(0, into.size()), into);
  if (!written) co_return written.error();
  co_return message{};
}

task<result<message>> fetch_into(rpc_client& server, std::span<std::byte> into,
                                 std::optional<duration> timeout) {
  const std::array lent{lent_memory{into, access::remote_write}};
  const call_options options{.timeout = timeout, .grants = lent};
  co_return co_await server.call("fetch", "", options);
}

/// Many calls whose handlers WRITE, and `last` queued behind them.
task<> fetch_much(long_haul& haul, task<> (&last)(rpc_client&)) {
  rpc_server methods;
  methods.handle("fetch", std::bind_front(fill_the_grant, std::ref(haul)));
  channel_listener door = co_await listening_for_channels(haul.options);
  auto use = [&]() -> task<> {
    rpc_client server = must(co_await rpc_client::connect(door.local_address(), haul.options));
    auto fetch = [&]() -> task<> {
      must(co_await fetch_into(server, haul.target.bytes(), std::nullopt));
    };
    const std::size_t count = co_await haul.enough_of(fetch);
    std::ranges::fill(haul.target.bytes(), std::byte{});
    auto both = when_all(all_at_once(count, fetch), last(server));
    co_await both;
    must(server.channel().status());
  };
  co_await while_serving(door.serve(methods), use());
  CHECK(holds(haul.target.bytes(), 1));
}

task<> fetch_a_little(rpc_client& server) {
  std::vector<std::byte> block(4 * kib);
  must(co_await fetch_into(server, block, std::nullopt));
  CHECK(holds(block, 1));
}

CONFORMANCE_CASE("a server that is busy WRITING to its client is not taken for dead") {
  long_haul haul;
  co_await fetch_much(haul, fetch_a_little);
}

task<> give_up_on_a_little(rpc_client& server) {
  std::vector<std::byte> block(4 * kib);
  // The first may well be answered in time. The second can't be.
  for (const duration timeout : {duration{20ms}, duration{1us}}) {
    const result<message> reply = co_await fetch_into(server, block, timeout);
    if (!reply) must_fail(reply, errc::timed_out);
  }
}

CONFORMANCE_CASE("a call that times out behind other calls' WRITEs harms none of them") {
  long_haul haul;
  haul.options.liveness_limit = 60s;
  co_await fetch_much(haul, give_up_on_a_little);
}

CONFORMANCE_CASE("close delivers every message, however long the WRITEs before them take") {
  long_haul haul;
  channel_pair link = co_await connected_channels(haul.options);
  const std::size_t count = co_await haul.enough_of([&] { return write_and_flush(haul, link); });
  auto send_and_close = [&]() -> task<> {
    co_await yield();
    for (std::size_t i = 0; i < 40; ++i) co_await send_pattern(link.client, 1000, i);
    must(co_await link.client.close());
  };
  auto receive = [&]() -> task<> {
    for (std::size_t i = 0; i < 40; ++i) co_await expect_pattern(link.server, 1000, i);
    must_fail(co_await link.server.receive(), errc::end_of_stream);
  };
  auto write = [&] { return write_it_all(haul, link); };
  auto all = when_all(all_at_once(count, write), send_and_close(), receive());
  co_await all;
}

task<> keep_sending(channel& to, std::size_t size, duration pause) {
  const std::vector<std::byte> bytes = pattern(size, 1);
  while (const result<void> sent = co_await to.send(bytes)) {
    static_cast<void>(co_await sleep_for(pause));
  }
}

// A kernel or a NIC goes on taking bytes for a peer that has stopped, which is no sign of life.
CONFORMANCE_CASE("a peer that stops is found, whether it is sent nothing, a little or a lot") {
  const duration limit = in_vm() ? 3s : 1s;
  channel_options options = usual_channel_options();
  options.liveness_limit = limit;
  std::binary_semaphore go_on{0};
  auto discard_until_told_to_stop = [&](channel peer) -> task<> {
    while (const auto got = co_await peer.receive()) {
      if (got->size() == 0) static_cast<void>(go_on.try_acquire_for(4 * limit));
    }
  };
  const reactor_group other_thread{{.count = 1, .reactor = default_options()}};
  channel_listener door = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    std::vector<channel> ends;
    while (ends.size() < 3)
      ends.push_back(must(co_await channel::connect(door.local_address(), options)));
    auto stop_and_watch = [&]() -> task<> {
      must(co_await sleep_for(100ms));
      for (const channel& end : ends) must(end.status());
      must(co_await ends[0].send(""));
      const time_point deadline = now() + (3 * limit);
      for (channel& end : ends) {
        const result<void> closed = co_await with_timeout(deadline - now(), end.wait_closed());
        must(closed);
        check_mentions(error_of(end.status(), errc::disconnected), "the peer was silent");
      }
      go_on.release();
    };
    auto all = when_all(stop_and_watch(), keep_sending(ends[1], 10, limit / 4),
                        keep_sending(ends[2], in_vm() ? 256 * kib : 4 * mib, 0ms));
    co_await all;
  };
  co_await while_serving(door.serve(discard_until_told_to_stop, {.reactors = &other_thread}),
                         use());
}

CONFORMANCE_CASE("nothing overtakes a large WRITE of the same channel") {
  channel_pair link = co_await connected_channels();
  co_await check_order_behind_a_write(link, (in_vm() ? 2 * mib : 16 * mib) + 1000);
}

}  // namespace
}  // namespace adverb::test
