#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("destroying the local region fails its transfer, and no other") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start();
  const indices all = stepping(1001, 3);
  const region other = must(link.domain.allocate(link.pool.size(), access::read_target));
  const page_plan beside{16 * kib, {other, all}, {link.theirs, all}};
  const auto destroy = [&] { link.local.reset(); };
  const auto [first, second] =
      co_await when_all(midway(*link.peer, link.peer->read(link.plan(all, all)), doing(destroy)),
                        link.peer->read(beside));
  must_fail(first, errc::local_access);
  must(second);
  CHECK(same(other.bytes(), link.pool.bytes()));

  link.local = must(link.domain.allocate(link.pool.size(), access::read_target));
  task<result<void>> not_started = link.peer->read(link.plan(all, all));
  link.local.reset();
  must_fail(co_await not_started, errc::local_access);
}

CONFORMANCE_CASE("destroying a lease or an engine under a WRITE ends it at once") {
  for (const bool destroys_engine : {false, true}) {
    transfer_pair link{1001, 16 * kib};
    rail_options options = usual_rail_options();
    const std::vector addresses{address_under_test()};
    co_await link.start(addresses, options);
    const indices all = stepping(1001, 3);
    std::optional<lease> lent = link.lend(all, access::remote_write);
    const auto destroy = [&]() -> task<> {
      destroys_engine ? link.engine.reset() : lent.reset();
      fill(link.pool.bytes(), 7);
      if (!destroys_engine) co_return;
      co_await eventually([&] { return !link.peer->rails()[0].is_connected; });
      link.peer.reset();
    };
    auto writing = link.peer->write(link.plan(all, all), {.lease = lent->token()});
    must_fail(co_await midway(*link.peer, std::move(writing), destroy()),
              destroys_engine ? errc::closed : errc::lease_ended);
    CHECK(holds(link.pool.bytes(), 7));
  }
}

CONFORMANCE_CASE("what waits on an engine or a peer that is destroyed fails as closed") {
  transfer_pair link{4, 100};
  co_await link.start();
  const indices pages{1};
  const prepared_transfer plan = must(link.peer->prepare_read(link.plan(pages, pages)));
  lease lent = link.lend(pages, both_ways);
  const auto destroy = [&] {
    link.peer.reset();
    link.engine.reset();
  };
  const auto [note, opened, ended, nothing] = co_await when_all(
      link.engine->next_note(), link.peer->open("pool"), lent.end(), doing(destroy));
  must_fail(note, errc::closed);
  must_fail(opened, errc::closed);
  must_fail(ended, errc::withdrawn);
  must_fail(co_await plan.execute(), errc::closed);
  must_fail(link.offered->lend({100, pages}, both_ways, 1h), errc::withdrawn);
  co_await eventually([] { return reactor_counters::current().connections == 0; });
}

PLAIN_CONFORMANCE_CASE("an engine, a lease and a peer may outlive their reactor") {
  transfer_pair link{1001, 16 * kib};
  const indices all = stepping(1001, 3);
  std::optional<lease> lent;
  result<void> written;
  const auto write = [&]() -> task<> {
    written = co_await link.peer->write(link.plan(all, all), {.lease = lent->token()});
  };
  run([&]() -> task<> {
    co_await link.start();
    lent = link.lend(all, both_ways);
    reactor::current().spawn(write());
    while (total(*link.peer, &rail_counters::bytes) == 0) co_await yield();
  });
  must_fail(written, {errc::cancelled, errc::closed});
  must_fail(link.engine->expose("more", link.pool, both_ways), errc::closed);
  CHECK_FALSE(link.peer->rails()[0].is_connected);
}

}  // namespace
}  // namespace adverb::test
