#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a note comes after all of its data") {
  transfer_pair link{301, 16 * kib};
  co_await link.start();
  const indices all = stepping(301, 2);
  std::string text(4096, '\0');
  text.back() = 'x';
  const auto hear = [&]() -> task<> {
    const transfer_note note = must(co_await link.engine->next_note());
    CHECK(is_zero(link.pool.bytes()));
    must(note.outcome);
    CHECK(note.text == text);
    CHECK(note.segment == "pool");
    CHECK_FALSE(note.peer_address.empty());
  };
  const auto both =
      co_await when_all(link.peer->write(link.plan(all, all), {.note = text}), hear());
  must(std::get<0>(both));

  const indices none;
  must(co_await link.peer->write(link.plan(none, none), {.note = "alone"}));
  const transfer_note alone = must(co_await link.engine->next_note());
  CHECK(alone.text == "alone");
  text += 'x';
  must_fail(co_await link.peer->write(link.plan(all, all), {.note = text}), errc::too_large);
  must_fail(co_await link.peer->read(link.plan(all, all), {.note = "x"}), errc::invalid_argument);
}

CONFORMANCE_CASE("the receiver is told of a WRITE that fails, and of a writer that goes") {
  transfer_pair link{1001, 16 * kib};
  co_await link.start();
  const indices all = stepping(1001, 3);
  const auto some_done = [&]() -> task<> {
    while (total(*link.peer, &rail_counters::bytes) == 0) co_await yield();
  };
  co_await when_any(link.peer->write(link.plan(all, all), {.note = "stopped"}), some_done());
  transfer_note note = must(co_await link.engine->next_note());
  CHECK(note.text == "stopped");
  must_fail(note.outcome, errc::aborted);

  lease late = link.lend(all, access::remote_write);
  must_fail(co_await late.revoke(), errc::cancelled);
  must_fail(co_await link.peer->write(link.plan(all, all), {.lease = late.token(), .note = "late"}),
            errc::lease_ended);
  note = must(co_await link.engine->next_note());
  CHECK(note.text == "late");
  must_fail(note.outcome, errc::lease_ended);

  lease lent = link.lend(all, access::remote_write);
  const auto leave = [&] { link.peer.reset(); };
  auto writing = link.peer->write(link.plan(all, all), {.lease = lent.token(), .note = "left"});
  must_fail(co_await midway(*link.peer, std::move(writing), doing(leave)), errc::closed);
  note = must(co_await link.engine->next_note());
  CHECK(note.text == "left");
  must_fail(note.outcome, errc::disconnected);
  must_fail(co_await lent.end(), errc::disconnected);
}

}  // namespace
}  // namespace adverb::test
