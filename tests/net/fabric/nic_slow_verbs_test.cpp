#include <atomic>
#include <thread>

#include "fabric.hpp"
#include "shim/nic_shim.hpp"

namespace adverb::test {
namespace {

/// Runs `use` while every slow verb takes a while, and checks that this thread called none.
task<> check_off_the_reactor(task<> use) {
  const shim::scoped_settings slow{{.delay = 5ms}};
  const shim::call_log log;
  co_await use;
  co_await eventually([] { return reactor_counters::current().connections == 0; });
  co_await yield();
  CHECK(log.calls(shim::verb::destroy_qp).size() >= 2);
  std::string on_reactor;
  for (const shim::call& each : log.calls()) {
    if (each.thread == std::this_thread::get_id())
      on_reactor += fmt::format("verb {} on {}; ", static_cast<int>(each.what), each.device);
  }
  CHECK(on_reactor == "");
}

task<> live_and_close(std::string_view at, channel_options options) {
  channel_listener server = must(co_await channel::listen(at, on_devices("")));
  channel_pair link = co_await channels_to(server, options);
  CHECK(link.client.transport() == transport::rdma);
  co_await check_alive(link);
  must(co_await link.client.close());
}

CONFORMANCE_CASE("listening, connecting, accepting and closing call no slow verb on the reactor") {
  const front_end management;
  co_await check_off_the_reactor(live_and_close(front_end::address, on_devices("rxe1")));
  co_await check_off_the_reactor(live_and_close("rdma://10.77.0.1:0", on_devices("")));
  co_await check_off_the_reactor(live_and_close("10.78.0.1:0", on_devices("")));
}

task<> connect_and_drop(std::string_view at) {
  listener server = must(co_await listen(at));
  auto refuse_one = [&server]() -> task<> { must(must(co_await server.next_request()).reject()); };
  auto refused = co_await when_all(connect(server.local_address()), refuse_one());
  must_fail(std::get<0>(refused), errc::rejected);
  auto [client, accepted] = co_await when_all(connect(server.local_address()), server.accept());
  must(std::move(client));
  must(co_await accepted.value().wait_closed());
}

CONFORMANCE_CASE("neither does a rejection, or dropping a queue pair that can reach no memory") {
  const front_end management;
  co_await check_off_the_reactor(connect_and_drop(front_end::address));
  co_await check_off_the_reactor(connect_and_drop("rdma://10.77.0.1:0"));
}

CONFORMANCE_CASE("a waiter fails only after the queue pair has gone, and abort waits for that") {
  const shim::scoped_settings slow{{.delay = 50ms}};
  for (const bool aborts : {false, true}) {
    connection link = co_await connected();
    receive_request receive = co_await posted_receive(link.server, link.target);
    const std::string listing = fmt::format("lqpn {} ", link.server.number());
    link.client.abort();
    co_await eventually([&link] { return !link.server.status(); });
    if (aborts) link.server.abort();
    must_fail(co_await receive.completion(), errc::disconnected);
    CHECK(output_of("rdma resource show qp link rxe0/1").find(listing) == std::string::npos);
  }
}

CONFORMANCE_CASE("a connect that is stopped at any step leaves nothing behind") {
  const front_end management;
  const shim::scoped_settings slow{{.delay = 3ms}};
  static constexpr std::array<std::string_view, 2> addresses{front_end::address,
                                                             "rdma://10.77.0.1:0"};
  for (const std::string_view at : addresses) {
    channel_listener server = must(co_await channel::listen(at));
    auto use = [&server]() -> task<> {
      for (duration limit = 1ms;; limit += limit / 4 + 2ms) {
        result<channel> client =
            co_await with_timeout(limit, channel::connect(server.local_address()));
        if (client) co_return co_await check_echoed(*client);
        must_fail(client, errc::timed_out);
      }
    };
    co_await while_serving(server.serve(echo_messages), use());
    co_await eventually(
        [] { return output_of("rdma resource show qp").find(" type RC ") == std::string::npos; });
  }
}

CONFORMANCE_CASE("connecting needs no thread of the pool for the program's blocking work") {
  std::atomic<bool> is_connected = false;
  const auto block = [&is_connected] { is_connected.wait(false); };
  std::vector<task<result<void>>> blocked;
  while (blocked.size() < 20) blocked.push_back(run_blocking(block));
  auto use = [&is_connected]() -> task<> {
    channel_pair link = co_await connected_channels();
    co_await check_alive(link);
    must(co_await link.client.close());
    is_connected = true;
    is_connected.notify_all();
  };
  co_await when_all(when_all(std::move(blocked)), use());
}

CONFORMANCE_CASE("a domain whose registration outlasts the timeout still gets RDMA") {
  const front_end management;
  channel_listener server = must(co_await channel::listen(front_end::address));
  const protection_domain everywhere = must(protection_domain::create());
  std::vector<region> arena;
  while (arena.size() < 30) arena.push_back(must(everywhere.allocate(kib)));
  const shim::scoped_settings slow{"rxe1", {.registration_delay = 100ms}};
  const channel_options options{
      .connection = {.domain = &everywhere, .timeout = 2s, .devices = "rxe1"}};
  const shim::call_log log;
  auto [client, accepted] = co_await when_all(channel::connect(server.local_address(), options),
                                              with_timeout(30s, server.accept()));
  channel_pair link{must(std::move(client)), must(std::move(accepted))};
  CHECK(link.client.transport() == transport::rdma);
  CHECK(log.calls(shim::verb::register_memory).size() >= arena.size());
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
