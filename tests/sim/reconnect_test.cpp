#include <ranges>
#include <set>

#include "cluster.hpp"

namespace adverb::test {
namespace {

task<> crash_after(simulation& world, duration delay, std::string node, duration downtime) {
  co_await wait(delay);
  world.crash(node, downtime);
}

TEST_CASE("a client connects on first use, and spreads its calls over the servers") {
  simulation world;
  cluster servers{world, 3};
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    co_await wait(1s);
    CHECK(reactor_counters::current().connections == 0);
    must(co_await client.call("work"));
    co_await wait(1s);
    std::multiset<std::string> answered;
    while (answered.size() < 30) {
      const message reply = must(co_await client.call("work"));
      answered.emplace(reply.text());
    }
    for (const std::string& each : servers.addresses) CHECK(answered.count(each) == 10);
  };
  world.run(servers.during(use()));
}

TEST_CASE("a silent server delays no call while another answers") {
  simulation world;
  cluster servers{world, 2};
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    world.partition("sim://client", "sim://s0", 1h);
    for (int i = 0; i < 100; ++i) {
      const message reply = must(co_await client.call("work", "", {.timeout = 10ms}));
      CHECK(reply.text() == "sim://s1");
      co_await wait(300ms);
    }
  };
  world.run(servers.during(world.run_node("sim://client", use)));
}

TEST_CASE("a connected server that falls silent gets only one more call") {
  simulation world;
  cluster servers{world, 2};
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    must(co_await client.call("work"));
    co_await wait(1s);
    world.partition("sim://s0", 1h);
    int failures = 0;
    for (const time_point end = now() + 8s; now() < end;) {
      const result<message> reply = co_await client.call("work", "", {.timeout = 20ms});
      if (!reply) ++failures;
    }
    CHECK(failures == 1);
  };
  world.run(servers.during(use()));
}

TEST_CASE("open streams count as a server's load") {
  simulation world;
  cluster servers{world, 2};
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    world.crash("sim://s1", 1s);
    const rpc_stream open = must(co_await client.open_stream("idle"));
    co_await wait(3s);
    must(co_await client.call("work"));
    co_await wait(1s);
    for (int i = 0; i < 4; ++i) {
      const message reply = must(co_await client.call("work"));
      CHECK(reply.text() == "sim://s1");
    }
  };
  world.run(servers.during(use()));
}

TEST_CASE("a server that stops at any moment of a connect is waited for") {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    simulation world{{.seed = seed}};
    cluster servers{world, 1};
    servers.serving.drain_period = 0s;
    reconnecting_client client{servers.addresses};
    auto restart = [&]() -> task<> {
      co_await wait(1us * world.random(400));
      world.restart("sim://s0", 100ms);
    };
    auto use = [&]() -> task<> {
      const auto both = co_await when_all(client.call("work", "", {.idempotent = true}), restart());
      const result<message>& reply = std::get<0>(both);
      // With no time to drain, a handler that has begun is stopped.
      if (!reply) attached<handler_error>(reply.error());
    };
    world.run(servers.during(use()));
  }
}

TEST_CASE("a call whose outcome is unknown is sent again only if it is idempotent") {
  for (const bool idempotent : {false, true}) {
    simulation world;
    cluster servers{world, 1};
    servers.work_time = 1min;
    reconnecting_client client{servers.addresses};
    auto use = [&]() -> task<> {
      const auto both = co_await when_all(client.call("work", "it", {.idempotent = idempotent}),
                                          crash_after(world, 30s, "sim://s0", 2s));
      const result<message>& reply = std::get<0>(both);
      CHECK(reply.has_value() == idempotent);
      if (!reply) CHECK(reply.error().attachment<not_executed>() == nullptr);
      CHECK(servers.runs["it"] == (idempotent ? 2 : 1));
    };
    world.run(servers.during(use()));
  }
}

TEST_CASE("a call that may have run once is never said not to have been executed") {
  simulation world;
  cluster servers{world, 1};
  servers.work_time = 1s;
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    const auto both = co_await when_all(client.call("work", "it", {.idempotent = true}),
                                        crash_after(world, 500ms, "sim://s0", 1h));
    CHECK(error_of(std::get<0>(both), errc::refused).attachment<not_executed>() == nullptr);
  };
  world.run(servers.during(use()));
}

TEST_CASE("a handler's error, an unknown method and a timeout are final") {
  simulation world;
  cluster servers{world, 2};
  servers.work_time = 1s;
  reconnecting_client client{servers.addresses};
  auto use = [&]() -> task<> {
    const call_options again{.timeout = 500ms, .idempotent = true};
    const time_point start = now();
    attached<handler_error>(error_of(co_await client.call("fail", "", again), errc::disconnected));
    attached<not_executed>(error_of(co_await client.call("absent", "", again), errc::unsupported));
    must_fail(co_await client.call("work", "it", again), errc::timed_out);
    attached<not_executed>(
        error_of(co_await client.call("work", "it", {.timeout = 0s}), errc::timed_out));
    CHECK(now() - start < 510ms);
    CHECK(servers.runs["fail"] == 1);
    CHECK(servers.runs["it"] == 1);
  };
  world.run(servers.during(use()));
}

TEST_CASE("calls that a full server refuses are sent again until they have all run once") {
  simulation world;
  cluster servers{world, 1};
  servers.work_time = 50ms;
  servers.serving.memory_bytes = 64 * kib;
  const log_capture log;
  reconnecting_client client{servers.addresses};
  auto call = [&](std::string number) -> task<> { must(co_await client.call("work", number)); };
  std::vector<task<>> calls;
  while (calls.size() < 100) calls.push_back(call(std::to_string(calls.size())));
  auto use = [&]() -> task<> { co_await when_all(std::move(calls)); };
  world.run(servers.during(use()));
  CHECK(log.entries.at(0) == errc::out_of_resources);
  CHECK(std::ranges::count(servers.runs | std::views::values, 1) == 100);
}

TEST_CASE("without a server a call ends at its timeout, at a stop, or when the client gives up") {
  simulation world;
  std::optional<reconnecting_client> client{"sim://nobody"};
  const auto check_ends = [&](task<result<message>> call, errc code, duration after) {
    const time_point start = now();
    const error failure = error_of(world.run(std::move(call)), code);
    attached<not_executed>(failure);
    check_mentions(failure, "sim://nobody");
    CHECK(std::chrono::round<std::chrono::milliseconds>(now() - start) == after);
  };
  check_ends(client->call("work"), errc::refused, 10s);
  check_ends(client->call("work", "", {.timeout = 3s}), errc::timed_out, 3s);
  check_ends(client->call("work", "", {.timeout = 1h}), errc::refused, 10s);
  check_ends(with_timeout(2s, client->call("work")), errc::timed_out, 2s);
  reactor::current().start(sleep_for(1s), [&](const result<void>&) { client.reset(); });
  check_ends(client->call("work"), errc::closed, 1s);
  CHECK(reactor::current().outstanding().empty());
}

/// When a listener that turns every peer away hears from a client that has many calls waiting.
std::vector<duration> times_of_tries(std::uint64_t seed) {
  simulation world{{.seed = seed, .longest_delay = 0s}};
  std::vector<duration> times;
  const time_point start = now();
  listener door = must(world.run(listen("sim://server")));
  auto turn_away = [&]() -> task<> {
    while (const auto request = co_await door.next_request()) times.push_back(now() - start);
  };
  reconnecting_client client{"sim://server"};
  auto call_and_idle = [&]() -> task<> {
    std::vector<task<result<message>>> calls;
    while (calls.size() < 50) calls.push_back(client.call("work"));
    co_await when_all(std::move(calls));
    co_await wait(1min);
  };
  world.run(when_any(turn_away(), call_and_idle()));
  return times;
}

TEST_CASE("a client backs off with jitter that follows the seed, and not at all while idle") {
  const std::vector<duration> times = times_of_tries(1);
  CHECK(times == times_of_tries(1));
  CHECK(times != times_of_tries(2));
  CHECK(times.back() > 9s);
  CHECK(times.back() < 10'001ms);
  duration longest = 10ms;
  for (std::size_t i = 1; i < times.size(); ++i) {
    CHECK(times[i] - times[i - 1] >= longest / 2);
    CHECK(times[i] - times[i - 1] <= longest + 1ms);
    longest = std::min<duration>(2 * longest, 1s);
  }
}

}  // namespace
}  // namespace adverb::test
