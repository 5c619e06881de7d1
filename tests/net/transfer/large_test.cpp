#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("a plan of over a million pages moves each of them") {
  constexpr std::uint32_t count = 1'000'003;
  transfer_pair link{count, 8};
  co_await link.start();
  const indices own = stepping(count, 7919);
  const indices remote = stepping(count, 104'729);
  must(co_await link.peer->read(link.plan(own, remote)));
  CHECK(link.agree(own, remote));
}

TASK_TEST_CASE("thousands of WRITEs wait their turn, and unread notes have a limit") {
  constexpr std::uint32_t count = 16'385;
  transfer_pair link{count, 64};
  co_await link.start();
  std::vector<task<result<void>>> writes;
  for (std::uint32_t i = 0; i < count; ++i) {
    const indices page(1, i);
    writes.push_back(link.peer->write(link.plan(page, page), {.note = std::to_string(i)}));
  }
  const std::vector<result<void>> outcomes = co_await when_all(std::move(writes));
  for (std::uint32_t i = 0; i + 1 < count; ++i) must(outcomes[i]);
  must_fail(outcomes.back(), errc::out_of_resources);
  CHECK(holds(link.far(count - 1), count - 1));
  std::vector<bool> was_heard(count - 1);
  for (std::uint32_t i = 0; i + 1 < count; ++i) {
    const transfer_note note = must(co_await link.engine->next_note());
    was_heard.at(std::stoul(note.text)) = note.outcome.has_value();
  }
  CHECK(std::ranges::count(was_heard, false) == 0);
  const indices last(1, count - 1);
  must(co_await link.peer->write(link.plan(last, last), {.note = "last"}));
  CHECK(is_zero(link.pool.bytes()));
}

}  // namespace
}  // namespace adverb::test
