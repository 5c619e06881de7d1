#include <bit>
#include <memory>
#include <stdexcept>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using vote = task<result<int>>;

/// Gives `outcome` after so many turns, whether or not it was asked to stop.
vote votes(int turns, result<int> outcome) {
  for (int i = 0; i < turns; ++i) co_await yield();
  co_return outcome;
}

vote votes_after(event& go, int& ended) {
  const result<void> waited = co_await go.wait();
  ++ended;
  if (!waited) co_return waited.error();
  co_return 0;
}

vote throws() {
  co_await yield();
  throw std::runtime_error{"as asked"};
}

template <class... Votes>
std::vector<vote> list_of(Votes... each) {
  std::vector<vote> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

TASK_TEST_CASE("a quorum stops its slowest branch, and gives every result by position") {
  event never;
  int ended = 0;
  auto branches = list_of(votes_after(never, ended), votes(3, 30), votes(1, error{errc::refused}),
                          votes(2, 20));
  const auto [reached, results] = co_await when_quorum(2, std::move(branches));
  CHECK(reached);
  REQUIRE(results.size() == 4);
  CHECK(results[0].value() == errc::cancelled);
  CHECK(results[1].value().value() == 30);
  CHECK(results[2].value() == errc::refused);
  CHECK(results[3].value().value() == 20);
}

TASK_TEST_CASE("a quorum fails as soon as too few branches are left") {
  event never;
  int ended = 0;
  auto branches = list_of(votes_after(never, ended), votes(1, error{errc::refused}),
                          votes(2, error{errc::not_found}.with_attachment(7)));
  const auto [reached, results] = co_await when_quorum(2, std::move(branches));
  REQUIRE(reached == errc::no_quorum);
  CHECK(reached.error().message().find("2 of 3 branches failed, the last with: not found") !=
        std::string::npos);
  CHECK(reached.error().attachment<int>() == nullptr);
  CHECK(ended == 1);
}

TASK_TEST_CASE("a quorum is reached exactly if enough branches succeed") {
  for (unsigned successes = 0; successes < 16; ++successes) {
    for (std::size_t needed = 0; needed <= 4; ++needed) {
      std::vector<vote> branches;
      for (unsigned i = 0; i < 4; ++i) {
        const bool succeeds = ((successes >> i) & 1U) != 0;
        branches.push_back(votes(static_cast<int>(i % 3),
                                 succeeds ? result<int>{1} : result<int>{error{errc::refused}}));
      }
      const auto outcome = co_await when_quorum(needed, std::move(branches));
      CHECK(outcome.reached.has_value() ==
            std::cmp_greater_equal(std::popcount(successes), needed));
    }
  }
}

TASK_TEST_CASE("a quorum that is larger than its list starts nothing") {
  event set;
  set.set();
  int ended = 0;
  auto branches = list_of(votes_after(set, ended));
  const auto outcome = co_await when_quorum(2, std::move(branches));
  CHECK(outcome.reached == errc::invalid_argument);
  CHECK(ended == 0);
  const auto of_none = co_await when_quorum(0, std::vector<vote>{});
  CHECK(of_none.reached);
}

TASK_TEST_CASE("a stopped quorum is cancelled, unless its branches succeed all the same") {
  event never;
  int ended = 0;
  auto stopped = when_quorum(1, list_of(votes_after(never, ended), votes(3, error{errc::refused})));
  const auto first = co_await when_any(std::move(stopped), yield());
  CHECK(std::get<0>(first.results).reached == errc::cancelled);
  auto stubborn = when_quorum(1, list_of(votes(5, 1)));
  const auto second = co_await when_any(std::move(stubborn), yield());
  CHECK(std::get<0>(second.results).reached);
}

TASK_TEST_CASE("a quorum leaves the rest to finish in the scope that it is given") {
  event go;
  int ended = 0;
  auto body = [&](scope& rest) -> task<> {
    auto branches = list_of(votes(1, 10), votes_after(go, ended), votes(2, 20));
    const auto [reached, results] = co_await when_quorum(2, std::move(branches), rest);
    CHECK(reached);
    CHECK(results[2].value().value() == 20);
    CHECK_FALSE(results[1].has_value());

    // The caller's stop request does not reach them either.
    auto waiting = when_quorum(1, list_of(votes_after(go, ended)), rest);
    const auto race = co_await when_any(std::move(waiting), votes(3, 0));
    CHECK(std::get<0>(race.results).reached == errc::cancelled);
    CHECK(ended == 0);
    go.set();
  };
  co_await with_scope(body);
  CHECK(ended == 2);
}

TEST_CASE("a branch's exception goes to the caller, or to the scope that has the branches") {
  event never;
  int ended = 0;
  reactor here;
  CHECK_THROWS_AS(here.run(when_quorum(1, list_of(throws(), votes_after(never, ended)))),
                  std::runtime_error);
  CHECK(ended == 1);

  std::optional<errc> heard;
  auto body = [&](scope& rest) -> task<> {
    auto waiting = shield(duration::max(), when_quorum(1, list_of(throws()), rest));
    const auto outcome = co_await waiting;
    heard = outcome.reached.error().code();
  };
  CHECK_THROWS_AS(here.run(with_scope(body)), std::runtime_error);
  CHECK(heard == errc::no_quorum);
}

TASK_TEST_CASE("a quorum takes operations, and values that can only be moved") {
  bounded_queue<std::unique_ptr<int>> first{1};
  bounded_queue<std::unique_ptr<int>> second{1};
  REQUIRE(second.try_push(std::make_unique<int>(7)));
  std::vector<decltype(first.pop())> pops;
  pops.push_back(first.pop());
  pops.push_back(second.pop());
  const auto outcome = co_await when_quorum(1, std::move(pops));
  CHECK(*outcome.results[1].value().value() == 7);
}

}  // namespace
}  // namespace adverb
