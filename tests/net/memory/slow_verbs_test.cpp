#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "net/rpc/calling.hpp"
#include "net/rpc/exchange.hpp"
#include "shim/nic_shim.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

using shim::verb;

/// Delays every slow verb, and checks in the end that none about memory ran on this thread.
class slow_nic : adverb::detail::pinned {
 public:
  explicit slow_nic(bool has_windows = true)
      : settings_({.no_windows = !has_windows, .delay = 50ms}) {}

  ~slow_nic() {
    for (const verb what : {verb::register_memory, verb::deregister_memory, verb::allocate_window,
                            verb::deallocate_window}) {
      check_off_reactor(what);
    }
  }

  void check_off_reactor(verb what) const {
    CAPTURE(static_cast<int>(what));
    CHECK(std::ranges::count(log_.calls(what), std::this_thread::get_id(), &shim::call::thread) ==
          0);
  }

  [[nodiscard]] std::size_t count(verb what) const { return log_.calls(what).size(); }

  [[nodiscard]] task<> until_called(verb what, std::size_t times = 1) const {
    while (count(what) < times) must(co_await sleep_for(1ms));
  }

 private:
  shim::scoped_settings settings_;
  shim::call_log log_;
};

reply_task read_last_byte(rpc_context& call, message /*request*/) {
  auto& into = call.state<std::optional<region>>();
  into = must(co_await call.channel().domain().allocate_async(1, access::read_target));
  must(co_await call.channel().read(*into, call.grant(0).slice(call.grant(0).size() - 1, 1)));
  message reply = message::copy_of(into->bytes());
  co_await into->deregister_async();
  co_return reply;
}

CONFORMANCE_CASE("a channel registers off the reactor as it connects, grows, shrinks and ends") {
  for (const char* const features : {"lane", "elastic"}) {
    const without_features plain{features};
    const slow_nic nic;
    const rare_state_counts states;
    std::optional<channel_pair> link = co_await connected_channels();
    if (features != std::string_view{"elastic"}) {
      const std::uint64_t base = link->client.counters().registered_bytes;
      while (states.of("window grown") == 0) {
        co_await when_all(send_pattern(link->client, mib, 1), expect_pattern(link->server, mib, 1));
      }
      co_await eventually([&] { return link->client.counters().registered_bytes == base; });
    }
    co_await check_alive(*link);
    link.reset();
    CHECK(nic.count(verb::register_memory) >= 2);
    co_await nic.until_called(verb::deregister_memory, nic.count(verb::register_memory));
  }
}

CONFORMANCE_CASE("the first atomic registers off the reactor, and keeps its place in the queue") {
  std::optional<connection> link = co_await connected();
  const region kept = std::move(link->local);
  const region target = std::move(link->target);
  const remote_slice word = link->remote.slice(0, 8);
  fill(kept.slice(0, 8).bytes(), 1);
  const slow_nic nic;
  must_fail(co_await stopped_after_posting(link->client.fetch_add(word, 100)), errc::cancelled);
  auto all = co_await when_all(link->client.fetch_add(word, 5), link->client.fetch_add(word, 1),
                               link->client.write(kept.slice(0, 8), word, send_flags::fence));
  CHECK(must(std::get<0>(all)) == 0);
  CHECK(must(std::get<1>(all)) == 5);
  CHECK(holds(target.slice(0, 8).bytes(), 1));
  link.reset();
  co_await nic.until_called(verb::deregister_memory);
  CHECK(nic.count(verb::register_memory) == 1);
}

CONFORMANCE_CASE("an atomic whose memory can't be registered fails alone") {
  connection link = co_await connected();
  const remote_slice word = link.remote.slice(0, 8);
  {
    const shim::scoped_settings full{{.registration_error = ENOMEM}};
    auto both = co_await when_all(link.client.fetch_add(word, 1),
                                  link.client.read(link.local.slice(0, 8), word));
    check_mentions(error_of(std::get<0>(both), errc::out_of_resources), "register memory");
    must(std::get<1>(both));
  }
  const std::uint64_t before = must(co_await link.client.fetch_add(word, 1));
  CHECK(before == 0);
}

CONFORMANCE_CASE("calls lend off the reactor, and a region by one window and no registration") {
  rpc_server methods;
  methods.handle("peek", read_last_byte);
  auto use = [&](rpc_client& client) -> task<> {
    const region registered = must(client.channel().domain().allocate(mib));
    const std::vector<std::byte> plain = pattern(mib, 1);
    fill(registered.bytes(), 1);
    const slow_nic nic;
    const std::array<lent_memory, 3> kinds{{{registered}, {registered.bytes()}, {plain}}};
    for (const lent_memory& each : kinds) {
      const std::span<const lent_memory> lent{&each, 1};
      const message last = must(co_await client.call("peek", {}, {.grants = lent}));
      CHECK(last.bytes()[0] == plain.back());
    }
    CHECK(nic.count(verb::allocate_window) == 1);
    // The handler's three, and the plain memory.
    CHECK(nic.count(verb::register_memory) == 4);
    CHECK(nic.count(verb::deregister_memory) == 4);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a grant is registered off the reactor if no window can be had") {
  channel_pair link = co_await connected_channels();
  co_await check_alive(link);
  const region memory = must(link.server.domain().allocate(kib));
  const slow_nic nic{false};
  grant lent = must(co_await link.server.expose_async(memory));
  must(co_await link.client.release(lent.remote()));
  must(co_await lent.revoke());
  CHECK(nic.count(verb::deregister_memory) == 1);
}

CONFORMANCE_CASE("a revoke by force frees the windows and the queue pair off the reactor") {
  channel_pair link = co_await connected_channels(with_short_grace());
  co_await check_alive(link);
  const region memory = must(link.server.domain().allocate(kib));
  std::vector<grant> lent;
  while (lent.size() < 4) lent.push_back(must(co_await link.server.expose_async(memory)));
  const slow_nic nic;
  must_fail(co_await lent.front().revoke(), errc::disconnected);
  CHECK(nic.count(verb::deallocate_window) == lent.size());
  CHECK(nic.count(verb::destroy_qp) > 0);
  nic.check_off_reactor(verb::destroy_qp);
}

CONFORMANCE_CASE("a grant or its region that goes while the channel ends waits for its key") {
  for (const bool region_goes : {false, true}) {
    channel_pair link = co_await connected_channels();
    co_await check_alive(link);
    std::optional<region> memory = must(link.server.domain().allocate(kib));
    std::vector<grant> lent;
    while (lent.size() < 4) {
      lent.push_back(must(co_await link.server.expose_async(*memory)));
      must(co_await link.client.release(lent.back().remote()));
    }
    const shim::scoped_settings slow{{.delay = 50ms}};
    const shim::call_log log;
    link.client.abort();
    co_await eventually([&] { return !log.calls(verb::deallocate_window).empty(); });
    region_goes ? memory.reset() : lent.pop_back();
    CHECK(log.calls(verb::deallocate_window).size() == 4);
  }
}

CONFORMANCE_CASE("a call that is stopped during a registration returns after the deregistration") {
  rpc_server methods;
  auto use = [&](rpc_client& client) -> task<> {
    const std::uint64_t before = client.channel().counters().registered_bytes;
    const slow_nic nic;
    std::vector<std::byte> memory(kib);
    const std::array lent{lent_memory{memory, access::remote_write}};
    auto race = co_await when_any(client.call("echo", {}, {.grants = lent}),
                                  nic.until_called(verb::register_memory));
    must_fail(std::get<0>(race.results), errc::cancelled);
    CHECK(client.channel().counters().registered_bytes == before);
    co_await check_callable(client);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a borrowed domain is free as soon as its channels have gone") {
  const device on = (co_await connected(8)).server.device();
  ibv_pd* const native = ibv_alloc_pd(on.native_handle());
  const shim::scoped_settings slow{{.delay = 50ms}};
  {
    const protection_domain lent = must(protection_domain::borrow(*native));
    channel_options options = usual_channel_options();
    options.connection.domain = &lent;
    options.connection.source.reset();  // Both ends must be on the one device.
    channel_pair link = co_await connected_channels(options);
    co_await when_all(send_pattern(link.client, mib, 1), expect_pattern(link.server, mib, 1));
    const region word = must(lent.allocate(8));
    const lent_memory counter{word, access::remote_atomic};
    grant shown = must(co_await link.server.expose_async(counter));
    must(co_await link.client.fetch_add(shown.remote(), 1));
    must(co_await link.client.release(shown.remote()));
    must(co_await shown.revoke());
    link.client.abort();
    link.server.abort();
  }
  CHECK(ibv_dealloc_pd(native) == 0);
}

task<> move_without_threads(exchange& both) {
  const shim::call_log log;
  co_await both.check_moves(mib);
  channel_pair link = co_await connected_channels();
  co_await when_all(send_pattern(link.client, mib, 1), expect_pattern(link.server, mib, 1));
  region word = must(co_await link.server.domain().allocate_async(8));
  const lent_memory counter{word, access::remote_atomic};
  grant lent = must(co_await link.server.expose_async(counter));
  must(co_await link.client.fetch_add(lent.remote(), 1));
  must(co_await link.client.release(lent.remote()));
  must(co_await lent.revoke());
  co_await word.deregister_async();
  for (const shim::call& each : log.calls()) REQUIRE(each.thread == std::this_thread::get_id());
}

PLAIN_CONFORMANCE_CASE("a process that can start no thread does all of it on the reactor") {
  const child_outcome child = run_in_child([] {
    constexpr uid_t nobody = 65534;
    const rlimit lockable{8 * mib, 8 * mib};
    const rlimit no_threads{0, 0};
    if (::setrlimit(RLIMIT_MEMLOCK, &lockable) != 0 || ::setuid(nobody) != 0 ||
        ::setrlimit(RLIMIT_NPROC, &no_threads) != 0) {
      std::abort();
    }
    run([] { return on_path(transfer_path::read, move_without_threads); });
  });
  CAPTURE(child.errors);
  CHECK(child.exit_code == 0);
}

CONFORMANCE_CASE("buffers that are still being deregistered count against buffer_bytes") {
  channel_options options = usual_channel_options();
  options.buffer_bytes = mib;
  // The window grows in several steps only over a long link.
  const impaired_links far{"delay 10ms"};
  channel_pair link = co_await connected_channels(options);
  const shim::scoped_settings slow{{.registration_delay = 500ms}};
  auto carry = [](channel& from, channel& to) -> task<> {
    co_await when_all(send_pattern(from, 8 * mib, 1), expect_pattern(to, 8 * mib, 1));
  };
  std::uint64_t most = 0;
  auto watch = [&]() -> task<> {
    for (result<void> slept; slept;) {
      most = std::max(
          {most, link.client.counters().registered_bytes, link.server.counters().registered_bytes});
      slept = co_await sleep_for(5ms);
    }
  };
  auto both_ways = when_all(carry(link.client, link.server), carry(link.server, link.client));
  co_await when_any(std::move(both_ways), watch());
  CHECK(most <= options.buffer_bytes);
}

task<> move_tensors_slowly(exchange& both) {
  const slow_nic nic;
  co_await both.check_moves(4 * mib);
  CHECK(nic.count(verb::register_memory) == 2);
  CHECK(nic.count(verb::deregister_memory) == 2);

  // The consumer registers first, and the producer is stopped during its own turn.
  const std::vector<std::byte> from(kib);
  std::vector<std::byte> into(kib);
  auto provide = [&]() -> task<> {
    auto race = co_await when_any(both.producer->provide("key", from),
                                  nic.until_called(verb::register_memory, 4));
    must_fail(std::get<0>(race.results), errc::cancelled);
    CHECK(nic.count(verb::deregister_memory) >= 3);
  };
  auto stopped = co_await when_all(provide(), both.consumer->recv_buf("key", into));
  must_fail(std::get<1>(stopped), errc::aborted);
  CHECK(nic.count(verb::deregister_memory) == 4);
}

CONFORMANCE_CASE("both sides of a rendezvous register off the reactor, also when stopped") {
  co_await on_path(transfer_path::read, move_tensors_slowly);
}

}  // namespace
}  // namespace adverb::test
