#include "transfer/protocol/segment_file.hpp"
#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

task<> start_mapped(transfer_pair& link, std::string address) {
  const std::vector addresses{std::move(address)};
  co_await link.start(addresses, usual_rail_options());
  link.offered = must(link.engine->expose_mapped("mapped", link.pool.size(), both_ways));
  std::ranges::copy(link.pool.bytes(), link.offered->memory().bytes().begin());
  link.theirs = must(co_await link.peer->open("mapped"));
}

TASK_TEST_CASE("a mapped segment is copied directly, except by a WRITE under a lease") {
  transfer_pair link{301, 16 * kib};
  co_await start_mapped(link, "127.0.0.1:0");
  const std::span<std::byte> mapped = link.offered->memory().bytes();
  const indices own = stepping(301, 2);
  const indices remote = stepping(301, 5);
  lease lent = link.lend(own, both_ways);
  must(co_await link.peer->read(link.plan(own, remote),
                                {.lease = lent.token(), .keep_lease = true}));
  CHECK(link.agree(own, remote));
  fill(link.local->bytes(), 1);
  must(co_await link.peer->write(link.plan(own, own), {.note = "copied"}));
  must(must(co_await link.engine->next_note()).outcome);
  CHECK(holds(mapped, 1));
  CHECK(link.peer->mapped_bytes() == 2 * mapped.size());
  CHECK(total(*link.peer, &rail_counters::bytes) == 0);

  fill(link.local->bytes(), 2);
  must(co_await link.peer->write(link.plan(own, own), {.lease = lent.token()}));
  CHECK(holds(mapped, 2));
  CHECK(total(*link.peer, &rail_counters::bytes) == mapped.size());
  must_fail(co_await link.peer->read(link.plan(own, own), {.lease = lent.token()}),
            errc::lease_ended);
  link.offered.reset();
  must_fail(co_await link.peer->read(link.plan(own, own)), errc::withdrawn);
}

TASK_TEST_CASE("a segment is mapped only if its owner asks for that and the address allows it") {
  const indices pages{1, 0};
  transfer_pair by_tcp{2, 100};
  co_await start_mapped(by_tcp, "tcp://127.0.0.1:0");
  must(co_await by_tcp.peer->read(by_tcp.plan(pages, pages)));
  CHECK(by_tcp.agree(pages, pages));
  CHECK(by_tcp.peer->mapped_bytes() == 0);

  transfer_pair plain{2, 100};
  const std::vector<std::string> addresses{"127.0.0.1:0"};
  co_await plain.start(addresses, usual_rail_options());
  must(co_await plain.peer->read(plain.plan(pages, pages)));
  CHECK(plain.peer->mapped_bytes() == 0);
}

TEST_CASE("only the file of that very segment is mapped") {
  using adverb::detail::transfers::segment_file;
  const segment_file file = must(segment_file::create(5, 6, 4096));
  const adverb::detail::transfers::reply right{.allowed = access::remote_read,
                                               .run = 5,
                                               .segment = 6,
                                               .size = 4096,
                                               .file = file.location()};
  REQUIRE(segment_file::map(right));
  CHECK_FALSE(segment_file::map(right)->serves(4096, access::remote_write));
  std::array wrong{right, right, right, right};
  wrong[0].run = 4;
  wrong[1].segment = 7;
  wrong[2].size = 8192;
  wrong[3].file.descriptor = STDIN_FILENO;
  for (const auto& each : wrong) CHECK_FALSE(segment_file::map(each));
}

}  // namespace
}  // namespace adverb::test
