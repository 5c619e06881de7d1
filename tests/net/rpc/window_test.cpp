#include <unistd.h>

#include <map>
#include <thread>

#include "calling.hpp"
#include "exchange.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

constexpr access read_and_write = access::remote_read | access::remote_write;

/// How many of `grants` must have been windows.
std::size_t windows_among(std::size_t grants, const channel& on) {
  return on.device().capabilities().memory_windows ? grants : 0;
}

task<> release_and_revoke(channel& peer, grant& lent) {
  must(co_await peer.release(lent.remote()));
  must(co_await lent.revoke());
}

CONFORMANCE_CASE("a grant of a region has its own rights and bounds, and is dead once revoked") {
  for (const bool oversteps : {false, true}) {
    channel_pair link = co_await connected_channels();
    co_await check_alive(link);
    const rare_state_counts states;
    const region hidden = must(link.server.domain().allocate(3 * kib));
    const region near = must(link.client.domain().allocate(2 * kib, access::read_target));
    fill(near.slice(0, kib).bytes(), 1);
    const lent_memory middle{hidden.slice(kib, kib), read_and_write};
    grant lent = must(co_await link.server.expose_async(middle));
    CHECK(states.of("window bound") == windows_among(1, link.server));
    must(co_await link.client.write(near.slice(0, kib), lent.remote()));
    must(co_await link.client.read(near.slice(kib, kib), lent.remote()));
    CHECK(holds(near.slice(kib, kib).bytes(), 1));

    remote_slice forbidden = lent.remote();
    if (oversteps) {
      // Soft-RoCE checks a request against the bounds of the window's region, not of the window.
      if (link.server.device().name().starts_with("rxe")) continue;
      forbidden = {forbidden.address() + 1, kib, forbidden.key()};
    } else {
      co_await release_and_revoke(link.client, lent);
      co_await check_alive(link);
    }
    must_fail(co_await link.client.read(near.slice(0, kib), forbidden),
              {errc::remote_access, errc::disconnected});
  }
}

CONFORMANCE_CASE("a grant that is destroyed once released is dead, and its region can go") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  const region near = must(link.client.domain().allocate(kib, access::read_target));
  const region far = must(link.server.domain().allocate(kib));
  std::optional<grant> lent = must(co_await link.server.expose_async(far));
  const remote_slice stale = lent->remote();
  must(co_await link.client.release(stale));
  lent.reset();
  co_await check_alive(link);
  must_fail(co_await link.client.read(near, stale), {errc::remote_access, errc::disconnected});
}

CONFORMANCE_CASE("a region that goes under a grant aborts the channel, unless that was released") {
  for (const bool released : {false, true}) {
    channel_pair link = co_await connected_channels();
    co_await check_alive(link);
    std::optional<region> doomed = must(link.server.domain().allocate(kib));
    grant lent = must(co_await link.server.expose_async(*doomed));
    if (!released) {
      doomed.reset();
      check_mentions(error_of(link.server.status(), errc::disconnected), "region was destroyed");
      must_fail(co_await lent.revoke(), errc::disconnected);
      continue;
    }
    must(co_await link.client.release(lent.remote()));
    std::jthread{[&] { doomed.reset(); }}.join();
    must(co_await lent.revoke());
    const region next = must(link.server.domain().allocate(kib));
    grant again = must(co_await link.server.expose_async(next));
    co_await release_and_revoke(link.client, again);
    co_await check_alive(link);
  }
}

CONFORMANCE_CASE("plain memory stays lent when a region that only held it goes") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  const rare_state_counts states;
  std::vector<std::byte> memory = pattern(kib, 1);
  std::optional<region> passing = must(link.server.domain().register_memory(memory));
  const lent_memory plain{memory};
  grant lent = must(co_await link.server.expose_async(plain));
  CHECK(states.of("window bound") == windows_among(1, link.server));
  passing.reset();
  const region near = must(link.client.domain().allocate(kib, access::read_target));
  must(co_await link.client.read(near, lent.remote()));
  CHECK(holds(near.bytes(), 1));
  co_await release_and_revoke(link.client, lent);
}

CONFORMANCE_CASE("two revokes of one grant both wait for its key to die") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  const region registered = must(link.server.domain().allocate(kib));
  const std::vector<std::byte> plain(kib);
  const std::uint64_t before = link.server.counters().registered_bytes;
  const std::array<lent_memory, 2> kinds{{{registered}, {plain}}};
  for (const lent_memory& each : kinds) {
    grant lent = must(co_await link.server.expose_async(each));
    auto revoke = [&]() -> task<> {
      must(co_await lent.revoke());
      CHECK(link.server.counters().registered_bytes == before);
    };
    auto all = co_await when_all(revoke(), revoke(), link.client.release(lent.remote()));
    must(std::get<2>(all));
  }
  co_await check_alive(link);
}

CONFORMANCE_CASE("read-only memory can't be lent for writing, nor take a message") {
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> memory(kib);
  const region fixed = must(link.server.domain().register_source(memory_source::read_only(memory)));
  const lent_memory for_writing{fixed, access::remote_write};
  must_fail(co_await link.server.expose_async(for_writing), errc::local_access);
  must_fail(link.server.expose(fixed, access::remote_write), errc::local_access);
  must_fail(co_await link.server.receive(fixed), errc::local_access);
  co_await send_pattern(link.client, 10, 1);
  must(co_await sleep_for(5ms));
  must_fail(co_await link.server.receive(fixed), errc::local_access);
  co_await expect_pattern(link.server, 10, 1);
  CHECK(is_zero(memory));
}

CONFORMANCE_CASE("calls lend slices and the spans of regions by windows, with ever new keys") {
  std::vector<std::uint32_t> keys;
  rpc_server methods;
  methods.handle("copy", [&keys](rpc_context& call, message) -> reply_task {
    auto& through = call.state<std::optional<region>>();
    if (!through) through = must(call.channel().domain().allocate(kib, access::read_target));
    keys.insert(keys.end(), {call.grant(0).key(), call.grant(1).key()});
    must(co_await call.channel().read(*through, call.grant(0)));
    must(co_await call.channel().write(*through, call.grant(1)));
    co_return message{};
  });
  auto use = [&](rpc_client& client) -> task<> {
    const rare_state_counts states;
    const region memory = must(client.channel().domain().allocate(2 * kib));
    const std::span<std::byte> target = memory.bytes().last(kib);
    const std::array<lent_memory, 2> lent{{{memory.slice(0, kib)}, {target, access::remote_write}}};
    // Enough for each window to run out of keys, and then to be used again.
    const std::size_t calls = client.channel().device().capabilities().memory_windows ? 1300 : 10;
    for (std::size_t i = 0; i < calls; ++i) {
      fill(memory.bytes().first(kib), i);
      must(co_await client.call("copy", {}, {.grants = lent}));
      REQUIRE(holds(target, i));
    }
    CHECK(states.of("window bound") == windows_among(2 * calls, client.channel()));
  };
  co_await with_client(methods, use);
  std::map<std::uint32_t, std::size_t> last_use;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (last_use.contains(keys[i])) REQUIRE(i - last_use[keys[i]] > 1024);
    last_use[keys[i]] = i;
  }
}

task<> provide_slices(exchange& both) {
  const protection_domain elsewhere = must(protection_domain::create());
  buffer_pool pool = must(buffer_pool::create(elsewhere, {.capacity = 1}));
  std::optional<pooled_buffer> from = pool.try_acquire();
  fill(from->bytes(), 1);
  const region into = must(both.consumer->channel().domain().allocate(from->size()));
  task<result<void>> providing = both.producer->provide("key", *from);
  from.reset();
  CHECK(pool.available() == 0);
  auto moving = when_all(std::move(providing), both.consumer->recv_buf("key", into.bytes()));
  auto moved = co_await moving;
  must(std::get<0>(moved));
  CHECK(must(std::get<1>(moved)) == both.options.path);
  CHECK(holds(into.bytes(), 1));
}

CONFORMANCE_CASE("a rendezvous takes a pool buffer of another domain, and the span of a region") {
  co_await on_both_paths(provide_slices);
}

task<> refuse_responses(exchange& both) {
  std::vector<std::byte> backing(kib);
  std::vector<std::byte> host(kib);
  const region gpu = must(both.consumer->channel().domain().register_source(
      memory_source::device_pointer(backing.data(), kib), any_access));
  must_fail(co_await both.consumer->recv_buf("key", gpu), errc::local_access);
  must_fail(co_await both.consumer->recv_buf("key", gpu.bytes()), errc::local_access);
  auto refused =
      co_await when_all(both.producer->provide("key", gpu), both.consumer->recv_buf("key", host));
  check_mentions(error_of(std::get<0>(refused), errc::local_access), "can't go in responses");
  must_fail(std::get<1>(refused), errc::local_access);
  co_await both.check_moves(kib);
}

CONFORMANCE_CASE("a rendezvous puts no memory that the CPU can't touch in responses") {
  co_await on_path(transfer_path::response, refuse_responses);
}

TASK_TEST_CASE("a channel of the built-in device refuses memory that the CPU can't touch") {
  const std::array<std::string, 2> addresses{"tcp://127.0.0.1:0",
                                             fmt::format("shm://window-test-{}", ::getpid())};
  for (const std::string& address : addresses) {
    channel_listener server = must(co_await channel::listen(address));
    channel_pair link = co_await channels_to(server, {});
    // Nothing is mapped there.
    const region gpu = must(link.client.domain().register_source(
        memory_source::device_pointer(std::bit_cast<void*>(std::uintptr_t{4096}), mib),
        any_access));
    for (const registered_slice& part : {gpu.slice(0, 8), gpu.slice(0, mib)}) {
      check_mentions(error_of(co_await link.client.send(part), errc::local_access), "over RDMA");
      must_fail(co_await link.client.receive(part), errc::local_access);
      must_fail(co_await link.client.expose_async(part), errc::local_access);
      must_fail(link.client.expose(part.bytes(), access::remote_read), errc::local_access);
    }
    co_await check_alive(link);
  }
}

}  // namespace
}  // namespace adverb::test
