#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a segment that can't work is refused") {
  transfer_pair link{2, 100};
  co_await link.start(1);
  transfer_engine& engine = *link.engine;
  const region unreadable = must(link.owner_domain.allocate(100, access::remote_write));
  must_fail(engine.expose("pool", link.pool, both_ways), errc::already_exists);
  must_fail(engine.expose("", link.pool, both_ways), errc::invalid_argument);
  must_fail(engine.expose(std::string(256, 'x'), link.pool, both_ways), errc::invalid_argument);
  must_fail(engine.expose("a", link.pool, access::remote_atomic), errc::invalid_argument);
  must_fail(engine.expose("a", registered_slice{}, both_ways), errc::invalid_argument);
  must_fail(engine.expose("a", *link.local, both_ways), errc::local_access);
  check_mentions(error_of(engine.expose("a", unreadable, access::remote_write), errc::local_access),
                 "access::remote_read | access::remote_write");
  check_mentions(error_of(co_await link.peer->open("two\nlines"), errc::not_found), "two\\nlines");

  const segment second_page =
      must(engine.expose("b", link.pool.slice(100, 100), access::remote_read));
  link.theirs = must(co_await link.peer->open("b"));
  CHECK(link.theirs.size() == 100);
  const indices first{0};
  must_fail(co_await link.peer->write(link.plan(first, first)), errc::remote_access);
  must(co_await link.peer->read(link.plan(first, first)));
  CHECK(holds(link.near(0), 1));
}

CONFORMANCE_CASE("a withdrawn segment says so, although its name and its memory are used again") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start();
  const indices all = stepping(1001, 3);
  lease lent = link.lend(all, access::remote_read);
  const auto replace = [&]() -> task<> {
    co_await link.offered->withdraw();
    fill(link.pool.bytes(), 7);
    link.offered = must(link.engine->expose("pool", link.pool, both_ways));
  };
  must_fail(co_await midway(*link.peer, link.peer->write(link.plan(all, all)), replace()),
            errc::withdrawn);
  CHECK(holds(link.pool.bytes(), 7));
  must_fail(co_await lent.end(), errc::withdrawn);
  must_fail(co_await link.peer->read(link.plan(all, all)), errc::withdrawn);
  link.theirs = must(co_await link.peer->open("pool"));
  const indices few{5, 1};
  must(co_await link.peer->read(link.plan(few, few)));

  // The peer has its key, which is now good for nothing.
  link.pool = must(link.owner_domain.allocate(1));
  must_fail(co_await link.peer->read(link.plan(few, few)), errc::withdrawn);
  must_fail(co_await link.peer->open("pool"), errc::not_found);
}

CONFORMANCE_CASE("a segment of an earlier run says so, and the peer goes on with the new run") {
  transfer_pair link{4, 100};
  co_await link.start();
  const indices pages{3, 1};
  const lease lent = link.lend(pages, both_ways);
  const std::vector<std::string> addresses{link.engine->local_addresses()[0], address_under_test()};
  link.engine.reset();
  const rail_options options = usual_rail_options();
  result<transfer_engine> again = error{errc::address_in_use};
  // iWARP keeps the port while connections linger.
  while (again == errc::address_in_use) {
    must(co_await sleep_for(10ms));
    again = co_await transfer_engine::listen(link.owner_domain, addresses, options);
  }
  link.engine = must(std::move(again));
  link.offered = must(link.engine->expose("pool", link.pool, both_ways));

  must_fail(co_await link.peer->read(link.plan(pages, pages)), errc::peer_restarted);
  must_fail(co_await link.peer->write(link.plan(pages, pages)), errc::peer_restarted);
  CHECK(is_zero(link.local->bytes()));
  link.theirs = must(co_await link.peer->open("pool"));
  must_fail(co_await link.peer->read(link.plan(pages, pages), {.lease = lent.token()}),
            errc::peer_restarted);
  must(co_await link.peer->read(link.plan(pages, pages)));
  CHECK(holds(link.near(3), 3));
  REQUIRE(link.peer->rails().size() == 2);
  CHECK(link.peer->rails()[1].address == link.engine->local_addresses()[1]);
}

CONFORMANCE_CASE("an engine with a secret gives nothing to a peer without it") {
  rail_options options = usual_rail_options();
  options.channel.secret = must(shared_secret::from_text("sesame"));
  transfer_pair link{4, 100};
  const std::vector addresses{address_under_test(), address_under_test()};
  co_await link.start(addresses, options);
  const indices pages{3, 1};
  must(co_await link.peer->read(link.plan(pages, pages)));
  CHECK(link.peer->rails().at(1).is_connected);

  const log_capture log;
  const std::string address = link.engine->local_addresses()[0];
  options.channel.secret = must(shared_secret::from_text("barley"));
  must_fail(co_await transfer_peer::connect(link.domain, address, options),
            errc::permission_denied);
  options.channel.secret.reset();
  must_fail(co_await transfer_peer::connect(link.domain, address, options),
            errc::permission_denied);
  // A queue pair that names a rail, but has no ticket.
  std::array<std::byte, 28> guess{std::byte{'A'}, std::byte{'D'}, std::byte{'V'}, std::byte{'x'}};
  for (std::uint8_t rail = 1; rail < 5; ++rail) {
    guess[4] = std::byte{rail};
    must_fail(co_await connect(address, options.channel.connection, guess), errc::rejected);
  }
  CHECK(log.entries.size() == 2);
}

CONFORMANCE_CASE("several reactors share the memory at both ends, and one lease") {
  constexpr std::uint32_t cores = 3;
  transfer_pair link{cores * 100, 4 * kib};
  co_await link.start();
  const indices all = stepping(cores * 100);
  lease lent = link.lend(all, access::remote_read);
  const transfer_options under{.lease = lent.token(), .keep_lease = true};
  const std::string address = link.engine->local_addresses()[0];
  const rail_options options = usual_rail_options();
  const auto pull_share = [&](std::ptrdiff_t share) -> task<result<void>> {
    // The second half comes from this reactor's own engine, which offers the same region.
    const indices first(all.begin() + (share * 100), all.begin() + (share * 100) + 50);
    const indices second(all.begin() + (share * 100) + 50, all.begin() + (share * 100) + 100);
    auto main = (co_await transfer_peer::connect(link.domain, address, options)).value();
    (co_await main.read(link.plan(first, first), under)).value();
    const std::string at = fmt::format(
        "{}{}", address.starts_with("shm") ? address : address.substr(0, address.rfind(':') + 1),
        address.starts_with("shm") ? share : 0);
    auto engine = (co_await transfer_engine::listen(link.owner_domain, at, options)).value();
    const segment pool = engine.expose("pool", link.pool, both_ways).value();
    auto own = (co_await transfer_peer::connect(link.domain, engine.local_addresses()[0], options))
                   .value();
    page_plan plan = link.plan(second, second);
    plan.remote.memory = (co_await own.open("pool")).value();
    co_return co_await own.read(plan);
  };
  std::optional<reactor_group> group{
      std::in_place, reactor_group_options{.count = cores, .reactor = default_options()}};
  std::vector<task<result<void>>> shares;
  shares.reserve(cores);
  for (std::uint32_t i = 0; i < cores; ++i) shares.push_back(run_on((*group)[i], pull_share, i));
  const std::vector<result<void>> outcomes = co_await when_all(std::move(shares));
  // Their channels close in order, for which this reactor must go on.
  must(co_await run_blocking([&group] { group.reset(); }));
  for (const result<void>& each : outcomes) must(each);
  must(co_await link.peer->release(lent.token()));
  must(co_await lent.end());
  CHECK(link.agree(all, all));
}

}  // namespace
}  // namespace adverb::test
