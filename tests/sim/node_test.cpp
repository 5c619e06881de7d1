#include <fcntl.h>

#include <thread>

#include "cluster.hpp"

namespace adverb::test {
namespace {

/// Connects from inside `node`, by way of a scope and a timeout.
task<rpc_client> connect_from(simulation& world, std::string node, std::string server) {
  std::optional<rpc_client> made;
  auto connect = [&]() -> task<> {
    made = must(co_await with_timeout(1s, rpc_client::connect(server)));
  };
  auto spawn = [&](scope& tasks) -> task<> {
    co_await yield();
    tasks.spawn(connect());
  };
  co_await world.run_node(node, [&] { return with_scope(spawn); });
  co_return std::move(made).value();
}

TEST_CASE("a partition of one client from one server leaves the other pairs alone") {
  for (const bool client_first : {true, false}) {
    simulation world;
    cluster servers{world, 2};
    auto use = [&]() -> task<> {
      rpc_client a_to_0 = co_await connect_from(world, "sim://a", "sim://s0");
      rpc_client a_to_1 = co_await connect_from(world, "sim://a", "sim://s1");
      rpc_client b_to_0 = co_await connect_from(world, "sim://b", "sim://s0");
      const std::array<const char*, 2> ends{"sim://a", "sim://s0"};
      world.partition(ends[client_first ? 0 : 1], ends[client_first ? 1 : 0], 3s);
      must_fail(co_await a_to_0.call("work", "", {.timeout = 1s}), errc::timed_out);
      must(co_await a_to_1.call("work", "", {.timeout = 1s}));
      must(co_await b_to_0.call("work", "", {.timeout = 1s}));
      CHECK(servers.latest_peer.starts_with("sim://b#"));
      must(co_await a_to_0.call("work", "", {.timeout = 3s}));

      world.cut("sim://a");
      must_fail(co_await a_to_1.call("work"), errc::disconnected);
      must(co_await b_to_0.call("work"));
    };
    world.run(servers.during(use()));
  }
}

TEST_CASE("not even a refusal crosses a partition") {
  simulation world;
  cluster servers{world, 1};
  auto connect = [&]() -> task<> {
    world.partition("sim://a", "sim://s0", 15s);
    world.crash("sim://s0", 1h);
    must_fail(co_await channel::connect("sim://s0"), errc::timed_out);
    must_fail(co_await channel::connect("sim://s0"), errc::refused);
  };
  world.run(servers.during(world.run_node("sim://a", connect)));
}

TEST_CASE("a restart lets a node drain, a crash does not, and after either it starts again") {
  for (const bool crashes : {false, true}) {
    simulation world;
    cluster servers{world, 1};
    servers.work_time = 1s;
    auto strike = [&]() -> task<> {
      co_await wait(500ms);
      crashes ? world.crash("sim://s0", 10s) : world.restart("sim://s0", 10s);
    };
    auto use = [&]() -> task<> {
      rpc_client client = must(co_await rpc_client::connect("sim://s0"));
      const auto both = co_await when_all(client.call("work"), strike());
      const result<message>& reply = std::get<0>(both);
      CHECK(reply.has_value() != crashes);
      if (!reply) CHECK(reply.error().attachment<not_executed>() == nullptr);
      co_await wait(9s);
      must_fail(co_await rpc_client::connect("sim://s0"), errc::refused);
      co_await wait(2s);
      client = must(co_await rpc_client::connect("sim://s0"));
      must(co_await client.call("work"));
      CHECK(servers.starts["sim://s0"] == 2);
    };
    world.run(servers.during(use()));
  }
}

TEST_CASE(
    "nothing that a crashed node does as it unwinds is heard, and what it throws is dropped") {
  simulation world;
  channel_listener door = must(world.run(channel::listen("sim://server")));
  int starts = 0;
  auto main = [&]() -> task<> {
    if (++starts == 2) co_return;
    channel server = must(co_await channel::connect("sim://server"));
    must(co_await server.send("before"));
    const result<void> slept = co_await sleep_for(1h);
    static_cast<void>(co_await shield(1s, server.send("goodbye")));
    must_fail(co_await shield(1s, channel::connect("sim://server")), errc::unreachable);
    slept.value();
  };
  auto watch = [&]() -> task<> {
    channel client = must(co_await door.accept());
    must(co_await client.receive());
    world.crash("sim://client", 1s);
    must_fail(co_await client.receive(), errc::disconnected);
  };
  world.run(when_all(world.run_node("sim://client", main), watch()));
  CHECK(starts == 2);
}

TEST_CASE("a fault that names an unknown address throws") {
  simulation world;
  must(world.run(channel::listen("sim://gone")));
  must(world.run(channel::listen("sim://other")));
  world.run(world.run_node("sim://node", []() -> task<> { co_return; }));
  for (const char* unknown : {"sim://typo", "shm://gone", "gone"}) {
    CHECK(thrown_by([&] { world.cut(unknown); }) == errc::invalid_address);
    CHECK(thrown_by([&] {
            world.partition(unknown, 1s);
            must(world.run(as_task(sleep_for(2s))));
          }) == errc::invalid_address);
    CHECK(thrown_by([&] { world.partition("sim://node", unknown, 1s); }) == errc::invalid_address);
    CHECK(thrown_by([&] { world.partition(unknown, "sim://node", 1s); }) == errc::invalid_address);
    CHECK(thrown_by([&] { world.crash(unknown, 1s); }) == errc::invalid_address);
    CHECK(thrown_by([&] { world.restart(unknown, 1s); }) == errc::invalid_address);
  }
  CHECK(thrown_by([&] { world.crash("sim://gone", 1s); }) == errc::invalid_address);
  CHECK(thrown_by([&] { world.partition("sim://gone", "sim://other", 1s); }) ==
        errc::invalid_address);
  CHECK_FALSE(thrown_by([&] { world.partition("sim://gone", "sim://node", 1s); }));
  CHECK_FALSE(thrown_by([&] { world.crash("sim://node", 1s); }));
}

TEST_CASE("a node can't run twice at once") {
  simulation world;
  auto main = []() -> task<> { static_cast<void>(co_await sleep_for(1s)); };
  CHECK(thrown_by([&] {
          world.run(when_all(world.run_node("sim://a", main), world.run_node("sim://a", main)));
        }) == errc::already_exists);
}

TEST_CASE("a simulation refuses to use other reactors") {
  simulation world;
  const reactor_group cores{{.count = 1, .reactor = {.wait = wait_policy::sleep}}};
  channel_listener door = must(world.run(channel::listen("sim://server")));
  must_fail(world.run(door.serve(echo_messages, {.reactors = &cores})), errc::unsupported);
  must_fail(world.run(run_on(cores[0], [] {})), errc::unsupported);
  must(world.run(run_on(reactor::current().mailbox(), [] {})));
}

TEST_CASE("blocking work and files are real, run on this thread and take no virtual time") {
  simulation world;
  const time_point start = now();
  const auto slow = [] {
    std::this_thread::sleep_for(2ms);
    return std::this_thread::get_id();
  };
  CHECK((must(world.run(run_blocking(slow))) == std::this_thread::get_id()));
  const file_descriptor program{::open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  std::array<char, 3> name{};
  must(world.run(read_at(program.get(), std::as_writable_bytes(std::span{name}), 1)));
  CHECK(std::string_view{name.data(), name.size()} == "ELF");
  CHECK(now() - start < 1ms);
}

}  // namespace
}  // namespace adverb::test
