#include <latch>
#include <thread>

#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a lease lasts through its layers, and ends with the last") {
  transfer_pair link{16, 1000};
  co_await link.start();
  const indices lent_pages{9, 2, 3, 14};
  const indices first{9, 2};
  const indices second{3, 14};
  lease lent = link.lend(lent_pages, access::remote_read);
  CHECK(lent.token().size() == 48 + (3 * 16));
  must(co_await link.peer->read(link.plan(first, first),
                                {.lease = lent.token(), .keep_lease = true}));
  must(co_await link.peer->read(link.plan(second, second), {.lease = lent.token()}));
  must(co_await lent.end());
  CHECK(link.agree(lent_pages, lent_pages));
  must_fail(co_await link.peer->read(link.plan(first, first), {.lease = lent.token()}),
            errc::lease_ended);
  must_fail(co_await link.peer->release(lent.token()), errc::lease_ended);

  lease unused = link.lend(lent_pages, both_ways);
  const auto [ended, released] =
      co_await when_all(unused.end(), link.peer->release(unused.token()));
  must(ended);
  must(released);
}

CONFORMANCE_CASE("a lease that expires, is revoked or is destroyed fails its transfers") {
  transfer_pair link{4, 1000};
  co_await link.start();
  const indices pages{1, 2};
  std::vector<std::vector<std::byte>> tokens;
  const auto lend = [&](duration term) {
    lease lent = link.lend(pages, both_ways, term);
    tokens.emplace_back(lent.token().begin(), lent.token().end());
    return lent;
  };
  lease brief = lend(1ms);
  must_fail(co_await brief.end(), errc::timed_out);
  lease revoked = lend(1h);
  must_fail(co_await revoked.revoke(), errc::cancelled);
  lease stopped = lend(1h);
  must_fail(co_await stopped_at_once(stopped.end()), errc::cancelled);
  static_cast<void>(lend(1h));
  for (const std::vector<std::byte>& token : tokens) {
    must_fail(co_await link.peer->write(link.plan(pages, pages), {.lease = token}),
              errc::lease_ended);
    const error late = error_of(co_await link.peer->read(link.plan(pages, pages), {.lease = token}),
                                errc::lease_ended);
    CHECK(attached<completed_pages>(late).is_complete == std::vector{false, false});
    std::ranges::fill(link.local->bytes(), std::byte{});
  }
  CHECK(holds(link.far(1), 1));
  CHECK(total(*link.peer, &rail_counters::failures) == 0);
}

CONFORMANCE_CASE("a transfer must keep to its lease") {
  transfer_pair link{8, 100};
  co_await link.start();
  const std::array<byte_range, 3> ranges{{{250, 150}, {100, 160}, {700, 99}}};
  lease lent = must(link.offered->lend(ranges, access::remote_read, 1h));
  const transfer_options under{.lease = lent.token(), .keep_lease = true};
  const indices inside{1, 2, 3};
  for (const std::uint32_t page : {0U, 4U, 7U}) {
    const indices outside(1, page);
    must_fail(co_await link.peer->read(link.plan(outside, outside), under), errc::out_of_range);
  }
  must_fail(co_await link.peer->write(link.plan(inside, inside), under), errc::remote_access);
  for (const std::size_t size : std::array<std::size_t, 3>{0, 47, 56}) {
    must_fail(
        co_await link.peer->read(link.plan(inside, inside), {.lease = lent.token().first(size)}),
        errc::invalid_argument);
  }
  segment other = must(link.engine->expose("other", link.pool, access::remote_read));
  const lease foreign = must(other.lend(ranges, access::remote_read, 1h));
  must_fail(co_await link.peer->read(link.plan(inside, inside), {.lease = foreign.token()}),
            errc::invalid_argument);
  CHECK(is_zero(link.local->bytes()));
  must(co_await link.peer->read(link.plan(inside, inside), under));

  const indices beyond{8};
  must_fail(other.lend({100, beyond}, access::remote_read, 1h), errc::out_of_range);
  must_fail(other.lend({100, inside}, access::remote_write, 1h), errc::local_access);
  must_fail(other.lend({100, inside}, access::local, 1h), errc::invalid_argument);
  must_fail(other.lend({100, inside}, access::remote_read, 0s), errc::invalid_argument);
}

CONFORMANCE_CASE("one list of pages is lent in every layer, and nothing between them") {
  transfer_pair link{14, 100};
  co_await link.start();
  const indices blocks{3, 0};
  page_set layered{
      .page_bytes = 100, .indices = blocks, .offset = 100, .layers = 3, .layer_stride = 400};
  const lease lent = must(link.offered->lend(layered, access::remote_read, 1h));
  CHECK(lent.token().size() == 48 + (2 * 16));
  const transfer_options under{.lease = lent.token(), .keep_lease = true};
  const indices all_lent{1, 4, 5, 8, 9, 12};
  must(co_await link.peer->read(link.plan(all_lent, all_lent), under));
  CHECK(link.agree(all_lent, all_lent));
  for (const std::uint32_t page : {0U, 2U, 3U, 6U, 7U, 10U, 11U, 13U}) {
    const indices two{page == 0 ? 1 : page - 1, page};
    must_fail(co_await link.peer->read(link.plan(two, two), under), errc::out_of_range);
  }
  must_fail(co_await link.peer->read(link.plan(blocks, blocks), {.keep_lease = true}),
            errc::invalid_argument);

  layered.layers = 4;
  must_fail(link.offered->lend(layered, access::remote_read, 1h), errc::out_of_range);
  layered.layer_stride = 399;
  must_fail(link.offered->lend(layered, access::remote_read, 1h), errc::invalid_argument);
  layered.layers = 0;
  must_fail(link.offered->lend(layered, access::remote_read, 1h), errc::invalid_argument);
}

CONFORMANCE_CASE("a READ whose lease is revoked under it fails, with no page complete") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start();
  const indices all = stepping(1001, 3);
  lease lent = link.lend(all, access::remote_read);
  const auto reuse = [&]() -> task<> {
    must_fail(co_await lent.revoke(), errc::cancelled);
    fill(link.pool.bytes(), 7);
  };
  const result<void> read = co_await midway(
      *link.peer, link.peer->read(link.plan(all, all), {.lease = lent.token()}), reuse());
  const auto report = attached<completed_pages>(error_of(read, errc::lease_ended));
  CHECK(std::ranges::count(report.is_complete, true) == 0);
}

CONFORMANCE_CASE("no WRITE lands after its lease is revoked, and other transfers only lose time") {
  transfer_pair link{2002, 16 * kib};
  co_await link.start();
  indices lent_pages = stepping(1001, 3);
  indices others = lent_pages;
  for (std::uint32_t& each : others) each += 1001;
  lease lent = link.lend(lent_pages, access::remote_write);
  const auto reuse = [&]() -> task<> {
    must_fail(co_await lent.revoke(), errc::cancelled);
    fill(link.pool.bytes().first(1001 * link.page_bytes), 7);
  };
  auto revoked =
      midway(*link.peer,
             link.peer->write(link.plan(lent_pages, lent_pages), {.lease = lent.token()}), reuse());
  const auto [first, second] =
      co_await when_all(std::move(revoked), link.peer->write(link.plan(others, others)));
  must_fail(first, errc::lease_ended);
  must(second);
  CHECK(holds(link.pool.bytes().first(1001 * link.page_bytes), 7));
  CHECK(is_zero(link.pool.bytes().last(1001 * link.page_bytes)));
  CHECK(total(*link.peer, &rail_counters::failures) > 0);
}

CONFORMANCE_CASE("a lease ends although its writer is stopped in mid-WRITE") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start();
  const indices all = stepping(1001, 3);
  lease lent = link.lend(all, access::remote_write);
  const std::vector token(lent.token().begin(), lent.token().end());
  const std::string address = link.engine->local_addresses()[0];
  std::atomic<bool> is_stopped = false;
  std::atomic<bool> has_returned = false;
  std::latch may_go_on{1};
  result<void> written;
  const auto write = [&]() -> task<> {
    const rail_options options = usual_rail_options();
    transfer_peer own = (co_await transfer_peer::connect(link.domain, address, options)).value();
    const auto stand_still = [&] {
      is_stopped = true;
      may_go_on.wait();
    };
    written = co_await midway(own, own.write(link.plan(all, all), {.lease = token, .note = "n"}),
                              doing(stand_still));
  };
  const std::jthread writer{[&] {
    run(write);
    has_returned = true;
  }};

  co_await eventually([&] { return is_stopped.load(); });
  const result<void> ended = co_await lent.revoke();
  fill(link.pool.bytes(), 7);
  const result<transfer_note> note = co_await link.engine->next_note();
  may_go_on.count_down();
  co_await eventually([&] { return has_returned.load(); });
  must_fail(ended, errc::cancelled);
  must_fail(must(note).outcome, errc::lease_ended);
  must_fail(written, errc::lease_ended);
  CHECK(holds(link.pool.bytes(), 7));
}

}  // namespace
}  // namespace adverb::test
