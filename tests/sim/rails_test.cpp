// Rails in virtual time, with default options.

#include "net/transfer/transfer_pair.hpp"
#include "support/resources.hpp"

namespace adverb::test {
namespace {

constexpr std::uint32_t rail_test_pages = 2003;

std::vector<std::string> rail_names(std::size_t count) {
  std::vector<std::string> names;
  while (names.size() < count) names.push_back(fmt::format("sim://rail{}", names.size()));
  return names;
}

/// In MiB/s, of transfers of 31 MiB that follow each other, from the first on.
double rate_over(const std::vector<std::uint64_t>& mib_per_second, duration delay, bool writes) {
  simulation world{{.longest_delay = delay}};
  const std::vector<std::string> names = rail_names(mib_per_second.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    world.set_bandwidth(names[i], mib_per_second[i] * mib);
  transfer_pair link{rail_test_pages, 16 * kib};
  world.run(link.start(names, {}));
  const indices own = stepping(rail_test_pages, 3);
  const indices remote = stepping(rail_test_pages, 5);
  const page_plan plan = link.plan(own, remote);
  const time_point start = now();
  constexpr int rounds = 2;
  for (int i = 0; i < rounds; ++i)
    must(world.run(writes ? link.peer->write(plan) : link.peer->read(plan)));
  CHECK(link.agree(own, remote));
  return rounds * static_cast<double>(link.pool.size()) / mib /
         std::chrono::duration<double>{now() - start}.count();
}

TEST_CASE("rails add up, whether they are equal or not") {
  // Rates in virtual time are the same in every build.
  if (!memory_is_measurable) return skip("a sanitizer would take minutes over 750 MiB");
  for (const duration delay : {duration{50us}, duration{1ms}}) {
    for (const bool writes : {false, true}) {
      const double one = rate_over({100}, delay, writes);
      const double two = rate_over({100, 100}, delay, writes);
      const double unequal = rate_over({150, 50}, delay, writes);
      fmt::print("{} at {} us: one rail of 100 MiB/s {:.1f}, two {:.1f}, 150 and 50 {:.1f}\n",
                 writes ? "WRITE" : "READ", delay / 1us, one, two, unequal);
      CHECK(one > 90);
      CHECK(two > 1.8 * one);
      CHECK(unequal > 0.9 * 200);
    }
  }
}

TEST_CASE("a long rail is filled, and a very slow one is not taken for dead") {
  CHECK(rate_over({100}, 10ms, false) > 75);
  simulation world{{.longest_delay = 10ms, .bytes_per_second = 32 * kib}};
  transfer_pair link{2, 256 * kib};
  world.run(link.start(rail_names(1), {}));
  const indices pages{1, 0};
  must(world.run(link.peer->read(link.plan(pages, pages))));
  must(world.run(link.peer->write(link.plan(pages, pages))));
  CHECK(total(*link.peer, &rail_counters::failures) == 0);
}

TEST_CASE("a silent rail costs its stall limit, is counted, and is used again") {
  for (const std::size_t silent : {0U, 1U}) {
    simulation world{{.bytes_per_second = 100 * mib}};
    transfer_pair link{rail_test_pages, 4 * kib};
    const std::vector<std::string> names = rail_names(2);
    world.run(link.start(names, {}));
    const indices all = stepping(rail_test_pages, 3);
    const auto silence = [&] { world.partition(names[silent], 5s); };
    const time_point start = now();
    must(world.run(midway(*link.peer, link.peer->write(link.plan(all, all)), doing(silence))));
    CHECK(now() - start < 2s + 400ms + (silent == 0 ? 2s : 0s));
    CHECK(is_zero(link.pool.bytes()));
    const rail_counters failed = link.peer->rails()[silent];
    CHECK(failed.failures == 1);
    CHECK(failed.last_error == errc::timed_out);
    CHECK(link.peer->rails()[1 - silent].failures == 0);
    CHECK(total(*link.peer, &rail_counters::bytes) == link.pool.size());

    fill(link.pool.bytes(), 1);
    must(world.run(as_task(sleep_for(5s))));
    must(world.run(link.peer->read(link.plan(all, all))));
    CHECK(holds(link.local->bytes(), 1));
    CHECK(link.peer->rails()[silent].bytes > failed.bytes + mib);
  }
}

TEST_CASE("with no rail left, a deadline and both ends' limits hold") {
  simulation world{{.bytes_per_second = 100 * mib}};
  transfer_pair link{rail_test_pages, 4 * kib};
  world.run(link.start(rail_names(1), {}));
  const indices all = stepping(rail_test_pages, 3);
  const auto silence = [&] { world.partition("sim://rail0", 1min); };
  const time_point start = now();
  auto timed = with_timeout(100ms, link.peer->read(link.plan(all, all)));
  auto patient =
      midway(*link.peer, link.peer->write(link.plan(all, all), {.note = "n"}), doing(silence));
  const auto time = [&](task<result<void>> work, errc expected) -> task<duration> {
    must_fail(co_await work, expected);
    co_return now() - start;
  };
  const auto [first, second] = world.run(when_all(time(std::move(timed), errc::timed_out),
                                                  time(std::move(patient), errc::disconnected)));
  CHECK(first < 500ms);
  CHECK(second < 13s);
  must_fail(must(world.run(link.engine->next_note())).outcome, errc::disconnected);
  CHECK(now() - start < 23s);

  must(world.run(as_task(sleep_for(1min))));
  must(world.run(link.peer->read(link.plan(all, all))));
  CHECK(link.agree(all, all));
}

TEST_CASE("a request outlasts any number of silent rails while one is sound") {
  simulation world;
  transfer_pair link{1, 100};
  const std::vector<std::string> names = rail_names(8);
  world.run(link.start(names, {.give_up_after = 1s}));
  for (std::size_t i = 0; i + 1 < names.size(); ++i) world.partition(names[i], 1min);
  must(world.run(link.peer->open("pool")));
}

TEST_CASE("a small transfer does not wait for a large one") {
  simulation world{{.bytes_per_second = 100 * mib}};
  transfer_pair link{rail_test_pages, 16 * kib};
  world.run(link.start(rail_names(1), {}));
  const indices all = stepping(rail_test_pages, 3);
  const auto read_one = [&]() -> task<> {
    const indices one{0};
    const time_point start = now();
    must(co_await link.peer->read(link.plan(one, one)));
    CHECK(now() - start < 20ms);
  };
  must(world.run(midway(*link.peer, link.peer->read(link.plan(all, all)), read_one())));
}

}  // namespace
}  // namespace adverb::test
