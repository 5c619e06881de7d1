#include "net/memory/fake_gpu.hpp"
#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("scattered pages are read and written, over every rail") {
  transfer_pair link{701, 4099};
  co_await link.start();
  const indices own = stepping(701, 5);
  const indices remote = stepping(701, 13);
  must(co_await link.peer->read(link.plan(own, remote)));
  CHECK(link.agree(own, remote));
  for (std::uint32_t i = 0; i < 701; ++i) fill(link.near(i), 1000 + i);
  must(co_await link.peer->write(link.plan(own, remote)));
  for (std::uint32_t i = 0; i < 701; ++i) REQUIRE(holds(link.far(remote[i]), 1000 + own[i]));

  REQUIRE(link.peer->rails().size() == 2);
  CHECK(total(*link.peer, &rail_counters::bytes) == 2 * link.pool.size());
  for (const rail_counters& each : link.peer->rails()) {
    CHECK(each.is_connected);
    CHECK(each.bytes > 0);
    CHECK(each.failures == 0);
  }
}

CONFORMANCE_CASE("a stride and an offset pick one layer of each block, and nothing beside it") {
  transfer_pair link{64, 1000};
  co_await link.start();
  const indices own{3, 4, 0};
  const indices remote{1, 2, 15};
  const page_plan layer{.page_bytes = 1000,
                        .local = {*link.local, own, 2000, 1000},
                        .remote = {link.theirs, remote, 4000, 3000}};
  must(co_await link.peer->read(layer));
  CHECK(holds(link.near(7), 7));
  CHECK(holds(link.near(9), 11));
  CHECK(holds(link.near(1), 63));
  for (const std::uint32_t each : {0U, 2U, 6U, 8U, 10U}) CHECK(is_zero(link.near(each)));
}

CONFORMANCE_CASE("ranges may have any lengths, and share a source") {
  transfer_pair link{1, 2 * mib};
  co_await link.start();
  const std::array<range_pair, 5> ranges{
      {{5, 900, 1}, {100, 7, 0}, {mib / 2, 3, mib + 1}, {10, 900, 77}, {87, 977, 3}}};
  const range_plan plan{*link.local, link.theirs, ranges};
  must(co_await link.peer->read(plan));
  for (const range_pair& each : ranges) {
    CHECK(same(link.near(0).subspan(each.local_offset, each.length),
               link.far(0).subspan(each.remote_offset, each.length)));
  }
  CHECK(is_zero(link.near(0).subspan(90, (mib / 2) - 90)));
  CHECK(is_zero(link.near(0).subspan(mib + (mib / 2) + 1)));
}

CONFORMANCE_CASE("5,000 adjacent pages take one work request, and a plan can be run again") {
  transfer_pair link{5000, 32};
  co_await link.start();
  const indices all = stepping(5000);
  const prepared_transfer plan = must(link.peer->prepare_read(link.plan(all, all)));
  must(co_await plan.execute());
  CHECK(total(*link.peer, &rail_counters::requests) == 1);
  fill(link.pool.bytes(), 9);
  must(co_await plan.execute());
  CHECK(holds(link.local->bytes(), 9));
}

CONFORMANCE_CASE("a bad plan is refused before anything moves") {
  transfer_pair link{8, 100};
  co_await link.start();
  transfer_peer& peer = *link.peer;
  const indices good{0, 1, 2};
  const indices beyond{0, 1, 8};
  const indices twice{4, 1, 4};
  const indices two{0, 1};
  const indices huge(max_plan_size + 1);
  check_mentions(error_of(co_await peer.read(link.plan(good, beyond)), errc::out_of_range),
                 "page 8");
  must_fail(co_await peer.write(link.plan(beyond, good)), errc::out_of_range);
  must_fail(co_await peer.read(link.plan(good, two)), errc::length_mismatch);
  check_mentions(error_of(co_await peer.read(link.plan(twice, good)), errc::invalid_argument),
                 "local page 4");
  must_fail(co_await peer.write(link.plan(good, twice)), errc::invalid_argument);
  must_fail(peer.prepare_write(link.plan(huge, huge)), errc::too_large);

  page_plan plan = link.plan(good, good);
  plan.remote.stride = 99;
  must_fail(peer.prepare_read(plan), errc::invalid_argument);
  plan.remote.stride = UINT64_MAX / 2 + 1;
  must_fail(peer.prepare_read(plan), errc::out_of_range);
  plan.remote = {link.theirs, good, 0, UINT64_MAX};
  must_fail(peer.prepare_read(plan), errc::out_of_range);
  plan.remote = {remote_segment{}, good};
  must_fail(peer.prepare_read(plan), errc::invalid_argument);
  must_fail(peer.prepare_read({0, {*link.local, good}, {link.theirs, good}}),
            errc::invalid_argument);
  must_fail(peer.prepare_read({100, {link.pool, good}, {link.theirs, good}}), errc::local_access);
  const region no_target = must(link.domain.allocate(800));
  must_fail(peer.prepare_read({100, {no_target, good}, {link.theirs, good}}), errc::local_access);

  const region bytes = must(link.domain.allocate(mib, access::read_target));
  const indices far_apart{999'999, 5, 999'999};
  must_fail(peer.prepare_read({1, {bytes, far_apart}, {link.theirs, good}}),
            errc::invalid_argument);

  const auto prepared = [&](std::initializer_list<range_pair> ranges) {
    return peer.prepare_read(range_plan{*link.local, link.theirs, ranges});
  };
  must_fail(prepared({{0, 0, 10}, {300, 0, 1}, {9, 50, 10}}), errc::invalid_argument);
  must_fail(prepared({{0, 791, 10}}), errc::out_of_range);
  must_fail(prepared({{1, 1, UINT64_MAX}}), errc::out_of_range);
  must(prepared({{0, 790, 10}, {10, 790, 10}}));

  CHECK(is_zero(link.local->bytes()));
  CHECK(total(peer, &rail_counters::bytes) == 0);
  must(co_await peer.read(link.plan(good, twice)));
  CHECK(link.agree(good, twice));
}

CONFORMANCE_CASE("a transfer that is stopped names the pages that are complete") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start(1);
  const indices own = stepping(1001, 3);
  const indices remote = stepping(1001, 5);
  const auto some_done = [&]() -> task<> {
    while (total(*link.peer, &rail_counters::bytes) == 0) co_await yield();
  };
  const auto race = co_await when_any(link.peer->write(link.plan(own, remote)), some_done());
  const auto report =
      attached<completed_pages>(error_of(std::get<0>(race.results), errc::cancelled));
  REQUIRE(report.is_complete.size() == 1001);
  CHECK(report.is_complete.front());
  CHECK_FALSE(report.is_complete.back());
  for (std::size_t i = 0; i < 1001; ++i)
    REQUIRE(is_zero(link.far(remote[i])) == report.is_complete[i]);
  must(co_await link.peer->read(link.plan(own, remote)));
  CHECK(total(*link.peer, &rail_counters::failures) == 0);
}

CONFORMANCE_CASE("memory that the CPU can't touch moves over RDMA, and is refused elsewhere") {
  transfer_pair link{4, 4 * kib};
  co_await link.start(1);
  const fake_gpu near{16 * kib};
  const fake_gpu far{16 * kib};
  const region own = near.register_in(link.domain);
  const region pool = far.register_in(link.owner_domain);
  const segment offered = must(link.engine->expose("gpu", pool, both_ways));
  const remote_segment theirs = must(co_await link.peer->open("gpu"));
  const indices all{0, 1, 2, 3};
  fill(far.contents(), 1);
  if (link.peer->rails()[0].transport != transport::rdma) {
    const page_plan into_gpu{4 * kib, {own, all}, {link.theirs, all}};
    const page_plan from_gpu{4 * kib, {*link.local, all}, {theirs, all}};
    must_fail(co_await link.peer->read(into_gpu), errc::local_access);
    co_return must_fail(co_await link.peer->read(from_gpu), errc::local_access);
  }
  const page_plan whole{4 * kib, {own, all}, {theirs, all}};
  must(co_await link.peer->read(whole));
  CHECK(holds(near.contents(), 1));
  fill(near.contents(), 2);
  must(co_await link.peer->write(whole));
  CHECK(holds(far.contents(), 2));
}

}  // namespace
}  // namespace adverb::test
