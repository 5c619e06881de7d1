#include "net/heap/failing_heap.hpp"
#include "net/transfer/transfer_pair.hpp"

namespace adverb::test {
namespace {

/// Both ends of a transfer engine's life. It allocates only within the library, and gives its first
/// error.
task<result<void>> live_transfers(transfer_pair& link, std::span<const std::string> addresses,
                                  const indices& pages, rail_options options) {
  auto engine = co_await transfer_engine::listen(link.owner_domain, addresses, options);
  if (!engine) co_return engine.error();
  result<segment> pool = engine->expose("pool", link.pool, both_ways);
  if (!pool) co_return pool.error();
  auto peer = co_await transfer_peer::connect(link.domain, engine->local_addresses()[0], options);
  if (!peer) co_return peer.error();
  const result<remote_segment> theirs = co_await peer->open("pool");
  if (!theirs) co_return theirs.error();
  link.theirs = *theirs;
  result<lease> lent = pool->lend({link.page_bytes, pages}, both_ways, 1h);
  if (!lent) co_return lent.error();
  const page_plan plan = link.plan(pages, pages);
  result<void> moved = co_await peer->read(plan, {.lease = lent->token(), .keep_lease = true});
  if (moved)
    moved = co_await peer->write(plan, {.lease = lent->token(), .note = "a note of some length"});
  if (!moved) co_return moved;
  const result<transfer_note> note = co_await engine->next_note();
  if (!note) co_return note.error();
  if (!note->outcome) co_return note->outcome;
  co_return co_await lent->end();
}

task<result<void>> live_with_fault(heap_fault fault, bool& any_failed, task<result<void>> life) {
  fault.begin_here();
  result<void> outcome = co_await life;
  any_failed = heap_fault::end();
  co_return outcome;
}

TEST_CASE("each allocation of a transfer engine and its peer may fail") {
  const std::vector<std::string> addresses(2, "tcp://127.0.0.1:0");
  const indices pages{2, 0};
  // An end that has no memory may leave the other waiting for its limits.
  const rail_options hasty{
      .channel = {.connection = {.timeout = 50ms}}, .stall_limit = 20ms, .give_up_after = 20ms};
  const int trials = for_each_fault([&](heap_fault fault) {
    reactor here{{.wait = wait_policy::sleep}};
    transfer_pair link{3, 100};
    bool any_failed = false;
    const result<void> outcome =
        here.run(live_with_fault(fault, any_failed, live_transfers(link, addresses, pages, hasty)));
    if (outcome) CHECK(link.agree(pages, pages));
    CHECK(holds(link.far(0), 0));
    CHECK(holds(link.far(2), 2));
    must(here.run(live_transfers(link, addresses, pages, usual_rail_options())));
    CHECK(link.agree(pages, pages));
    return any_failed;
  });
  CHECK(trials > 200);
}

}  // namespace
}  // namespace adverb::test
