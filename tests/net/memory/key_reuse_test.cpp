#include "net/rpc/calling.hpp"
#include "shim/nic_shim.hpp"

namespace adverb::test {
namespace {

/// Makes grants one after another, and has the peer release all but the last, and those again.
task<> check_repeats_settle_nothing(std::size_t earlier_grants, bool awaits, bool is_registered) {
  channel_pair link = co_await connected_channels(with_short_grace());
  co_await check_alive(link);
  std::vector<std::byte> memory(kib);
  std::optional<region> registered;
  if (is_registered) registered = must(link.server.domain().register_memory(memory));
  auto expose = [&]() -> task<grant> {
    const lent_memory lent{memory, access::remote_write};
    if (awaits) co_return must(co_await link.server.expose_async(lent));
    co_return must(link.server.expose(memory));
  };
  std::vector<remote_slice> stale;
  while (stale.size() < earlier_grants) {
    grant lent = co_await expose();
    stale.push_back(lent.remote());
    must(co_await link.client.release(lent.remote()));
    // The others go by their destructor, which frees a window.
    if (stale.size() % 2 == 0) must(co_await lent.revoke());
  }
  grant last = co_await expose();
  for (const remote_slice& each : stale) must(co_await link.client.release(each));
  must_fail(co_await last.revoke(), errc::disconnected);
}

CONFORMANCE_CASE("a repeated release settles no later grant, though the NIC reuses keys") {
  const shim::scoped_settings nic{{.reuse_keys = true}};
  co_await check_repeats_settle_nothing(300, true, true);
  co_await check_repeats_settle_nothing(20, true, false);
  co_await check_repeats_settle_nothing(2, false, false);
}

CONFORMANCE_CASE("without windows, a grant gets neither of the last two keys") {
  const shim::scoped_settings nic{{.reuse_keys = true, .no_windows = true}};
  co_await check_repeats_settle_nothing(2, true, true);
}

CONFORMANCE_CASE("a late release does not give a later call its memory back") {
  const shim::scoped_settings nic{{.reuse_keys = true}};
  remote_slice earlier;
  event released;
  bool handler_is_done = false;
  rpc_server methods;
  methods.handle("first", [&](rpc_context& call, message) -> reply_task {
    earlier = call.grant(0);
    co_return message{};
  });
  methods.handle("second", [&](rpc_context& call, message) -> reply_task {
    must(co_await call.channel().release(earlier));
    released.set();
    static_cast<void>(co_await shield(1h, sleep_for(50ms)));
    handler_is_done = true;
    co_return message{};
  });
  auto use = [&](rpc_client& client) -> task<> {
    std::vector<std::byte> memory(kib);
    const std::array lent{lent_memory{memory, access::remote_write}};
    must(co_await client.call("first", {}, {.grants = lent}));
    auto stopped = when_any(client.call("second", {}, {.grants = lent}), released.wait());
    co_await stopped;
    CHECK(handler_is_done);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a handler's release lets a stopped call return, though the NIC reuses keys") {
  const shim::scoped_settings nic{{.reuse_keys = true}};
  event released;
  event returned;
  rpc_server methods;
  methods.handle("linger", [&](rpc_context& call, message) -> reply_task {
    must(co_await call.channel().release(call.grant(0)));
    released.set();
    must(co_await shield(1h, returned.wait()));
    co_return message{};
  });
  auto use = [&](rpc_client& client) -> task<> {
    std::vector<std::byte> memory(kib);
    for (std::size_t round = 0; round < 8; ++round) {
      const access allowed = round < 4 ? access::remote_read : access::remote_write;
      const std::array lent{lent_memory{memory, allowed}};
      released.reset();
      returned.reset();
      auto stopped = when_any(client.call("linger", {}, {.grants = lent}), released.wait());
      co_await stopped;
      returned.set();
      co_await check_callable(client);
    }
  };
  co_await with_client(methods, use);
}

}  // namespace
}  // namespace adverb::test
