#include <set>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

task<channel_pair> simulated_channels() {
  channel_listener door = must(co_await channel::listen("sim://server"));
  co_return co_await channels_to(door, {});
}

/// When each reply came, and how the connection ended.
task<std::string> story_of_an_echo() {
  channel_listener door = must(co_await channel::listen("sim://server"));
  std::string story;
  auto ask = [&]() -> task<> {
    result<channel> server = co_await channel::connect("sim://server");
    for (std::size_t size = 1; server && server->status() && size < 200'000; size *= 2) {
      const std::vector<std::byte> bytes = pattern(size, 0);
      static_cast<void>(co_await server->send(bytes));
      const result<message> reply = co_await server->receive();
      story += fmt::format("{} {}\n", now().time_since_epoch().count(),
                           reply ? "echoed" : reply.error().message());
    }
  };
  co_await while_serving(door.serve(echo_messages), ask());
  co_return story;
}

TEST_CASE("the same seed gives the same run, and another seed another") {
  std::set<std::string> stories;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const simulation_options options{.seed = seed,
                                     .profile = static_cast<device_profile>(seed % 3),
                                     .faults = {.cut_link = 300, .partition = 300}};
    const std::string story = simulation{options}.run(story_of_an_echo());
    CHECK(simulation{options}.run(story_of_an_echo()) == story);
    stories.insert(story);
  }
  CHECK(stories.size() > 25);
}

TEST_CASE("each kind of fault strikes when it is asked for") {
  const auto fails = [](fault_rates faults) {
    std::size_t failures = 0;
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      const std::string story =
          simulation{{.seed = seed, .faults = faults}}.run(story_of_an_echo());
      if (std::ranges::count(story, '\n') < 18 || !story.ends_with("echoed\n")) ++failures;
    }
    return failures > 0;
  };
  CHECK_FALSE(fails({}));
  CHECK(fails({.cut_link = 50}));
  CHECK(fails({.partition = 50}));
  CHECK(fails({.killed_peer = 50}));
  CHECK(fails({.refused_post = 50}));
  CHECK(fails({.failed_registration = 2}));
}

/// How long a READ of `size` takes from each of `readers` ends of one connection, all at once.
task<duration> time_to_read(std::size_t size, std::size_t readers) {
  listener door = must(co_await listen("sim://server"));
  connection link = co_await connected_to(door, size, {});
  const region near = must(link.client.domain().allocate(size, any_access));
  const region far = must(link.server.domain().allocate(size, any_access));
  fill(link.target.bytes(), 1);
  std::vector<task<outcome>> reads;
  reads.push_back(as_task(link.client.read(link.local, link.remote)));
  if (readers == 2)
    reads.push_back(as_task(link.server.read(far, must(link.client.describe(near)))));
  const time_point start = now();
  const std::vector<outcome> outcomes = co_await when_all(std::move(reads));
  for (const outcome& each : outcomes) must(each);
  CHECK(holds(link.local.bytes(), 1));
  co_return now() - start;
}

TEST_CASE("a link with a bandwidth takes a round trip plus the time of the bytes, each way") {
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const std::uint64_t rate = 64 * kib << (seed % 4 * 3);
    const simulation_options options{.seed = seed, .longest_delay = 8ms, .bytes_per_second = rate};
    const duration round_trip = simulation{options}.run(time_to_read(1, 1));
    CHECK((round_trip >= 14ms && round_trip < 19ms));
    const duration one_way = simulation{options}.run(time_to_read(rate / 4, 1));
    CHECK((one_way >= 264ms && one_way < 290ms));
    CHECK(simulation{options}.run(time_to_read(rate / 4, 1)) == one_way);
    CHECK(simulation{options}.run(time_to_read(rate / 4, 2)) < one_way * 5 / 4);
  }
}

task<> watch_a_slow_write() {
  listener door = must(co_await listen("sim://server"));
  connection link = co_await connected_to(door, mib, {});
  fill(link.local.bytes(), 1);
  auto look_halfway = [&]() -> task<> {
    must(co_await sleep_for(500ms));
    CHECK(holds(link.target.bytes().first(480 * kib), 1));
    CHECK(is_zero(link.target.bytes().subspan(512 * kib)));
  };
  auto both = when_all(link.client.write(link.local, link.remote), look_halfway());
  const auto [written, looked] = co_await both;
  must(written);
}

TEST_CASE("bytes cross a link with a bandwidth little by little") {
  for (std::uint64_t seed = 0; seed < 8; ++seed)
    simulation{{.seed = seed, .bytes_per_second = mib}}.run(watch_a_slow_write());
}

TEST_CASE("a day passes at once") {
  simulation world{{.time_limit = 25h}};
  const time_point start = now();
  must(world.run(with_timeout(25h, sleep_for(24h))));
  CHECK(now() - start >= 24h);
  CHECK(now() - start < 24h + 1s);
}

task<> wait_for_each_other(std::uint_least32_t& line) {
  channel_pair link = co_await simulated_channels();
  event never;
  line = std::source_location::current().line() + 1;
  co_await when_all(link.client.receive(), never.wait());
}

TEST_CASE("a stuck run ends with what each task awaits, though heartbeats go on") {
  simulation world{{.seed = 7}};
  std::uint_least32_t line = 0;
  result<void> outcome;
  try {
    world.run(wait_for_each_other(line));
  } catch (const exception& stuck) {
    outcome = stuck.error();
  }
  const error stuck = error_of(outcome, errc::timed_out);
  check_mentions(stuck, "seed 7");
  check_mentions(stuck, "receive from sim://server");
  check_mentions(stuck, fmt::format("simulation_test.cpp:{}", line));
  CHECK(attached<std::vector<outstanding_operation>>(stuck).size() >= 2);
}

TEST_CASE("a stuck run with no timer ends too, and the simulation can go on") {
  simulation world{{.time_limit = duration::max()}};
  event never;
  CHECK(thrown_by([&] {
          static_cast<void>(world.run(with_timeout(duration::max(), never.wait())));
        }) == errc::timed_out);
  must(world.run(with_timeout(1s, sleep_for(1ms))));
}

TEST_CASE("a cut is heard of at once, and a partition only at the liveness limit") {
  simulation world;
  channel_pair link = world.run(simulated_channels());
  world.partition("sim://server", 5s);
  time_point start = now();
  world.run(check_alive(link));
  CHECK(now() - start >= 5s);

  world.partition("sim://server", 30s);
  start = now();
  must(world.run(link.client.wait_closed()));
  CHECK(now() - start >= 9s);
  CHECK(now() - start <= 10s + 1ms);

  must(world.run(with_timeout(1h, sleep_for(30s))));
  link = world.run(simulated_channels());
  world.cut("sim://server");
  start = now();
  must(world.run(link.client.wait_closed()));
  CHECK(now() - start < 1ms);
  must_fail(link.client.status(), errc::disconnected);
}

task<> check_profile(device_profile profile) {
  listener door = must(co_await listen("sim://server"));
  auto both = when_all(connect("sim://server"), door.accept());
  auto [connected, accepted] = co_await both;
  queue_pair client = must(std::move(connected));
  queue_pair server = must(std::move(accepted));
  const region near = must(client.domain().allocate(8, access::read_target));
  const region far = must(server.domain().allocate(8, access::remote_atomic));
  CHECK((client.limits().send_depth == 4) == (profile == device_profile::minimal_nic));

  const auto added = co_await client.fetch_add(must(server.describe(far)), 1);
  auto late_receive = [&]() -> task<result<work_completion>> {
    must(co_await sleep_for(1s));
    co_return co_await server.recv(far);
  };
  auto exchange = when_all(client.send(near), late_receive());
  const auto [sent, received] = co_await exchange;
  must(sent);
  if (profile == device_profile::iwarp) {
    must_fail(added, errc::unsupported);
    must_fail(received, errc::disconnected);
  } else {
    must(added);
    must(received);
  }
}

TEST_CASE("each profile has its device's limits") {
  for (const device_profile profile :
       {device_profile::roce, device_profile::iwarp, device_profile::minimal_nic}) {
    simulation{{.profile = profile}}.run(check_profile(profile));
  }
}

TEST_CASE("simulated and real addresses each work only in their own world") {
  check_mentions(error_of(reactor{}.run(listen("sim://server")), errc::no_device), "simulation");
  simulation world;
  check_mentions(error_of(world.run(listen("tcp://127.0.0.1:0")), errc::no_device), "sim://");
  must_fail(world.run(connect("127.0.0.1:1")), errc::no_device);
  must_fail(world.run(connect("sim://nobody")), errc::refused);
  const listener first = must(world.run(listen("sim://server")));
  must_fail(world.run(listen("sim://server")), errc::address_in_use);
}

TEST_CASE("handles may outlive their simulation") {
  channel_pair link = simulation{}.run(simulated_channels());
  must_fail(link.client.status(), {errc::closed, errc::disconnected});
}

}  // namespace
}  // namespace adverb::test
