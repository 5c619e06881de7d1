#include <optional>

#include "exchange.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("buffers of every size get through on both paths, whichever side comes first") {
  co_await on_both_paths([](exchange& both) -> task<> {
    for (const std::size_t size : {0UL, 1UL, 127UL, 128UL, mib - 1, mib, mib + 1, (5 * mib) + 3}) {
      CAPTURE(size);
      co_await both.check_moves(size, size % 2 == 0);
    }
  });
}

CONFORMANCE_CASE("by default a buffer is READ on RDMA, and comes in responses elsewhere") {
  co_await on_path(std::nullopt, [](exchange& both) -> task<> {
    const bool on_rdma = both.consumer->channel().transport() == transport::rdma;
    both.options.path = on_rdma ? transfer_path::read : transfer_path::response;
    co_await both.check_moves(on_rdma ? 64 * mib : 8 * mib);

    const region into = must(both.consumer->channel().domain().allocate(kib, access::read_target));
    const std::vector<std::byte> from = pattern(kib, 1);
    auto [given, taken] =
        co_await when_all(both.producer->provide("", from), both.consumer->recv_buf("", into));
    CHECK(must(taken) == both.options.path);
    CHECK(holds(into.bytes(), 1));
  });
}

CONFORMANCE_CASE("many keys are under way at once") {
  co_await on_both_paths([](exchange& both) -> task<> {
    auto one = [&both](std::size_t number) -> task<> {
      const std::string key = std::to_string(number);
      const std::vector<std::byte> from = pattern(number * 100, number);
      std::vector<std::byte> into(from.size());
      auto [taken, given] =
          co_await when_all(both.consumer->recv_buf(key, into), both.producer->provide(key, from));
      must(given);
      must(taken);
      CHECK(holds(into, number));
    };
    std::vector<task<>> all;
    while (all.size() < scaled(200, 3000)) all.push_back(one(all.size()));
    co_await when_all(std::move(all));
  });
}

CONFORMANCE_CASE(
    "a mismatch fails both sides before data moves, and a duplicate only the newcomer") {
  co_await on_both_paths([](exchange& both) -> task<> {
    const std::vector<std::byte> from = pattern(100, 1);
    std::vector<std::byte> into(101);
    auto [given, taken] = co_await when_all(both.producer->provide("key", from),
                                            both.consumer->recv_buf("key", into));
    check_mentions(error_of(given, errc::length_mismatch), "100 bytes");
    check_mentions(error_of(taken, errc::length_mismatch), "wants 101");
    CHECK(is_zero(into));

    into.pop_back();
    auto newcomers = [&]() -> task<> {
      must_fail(co_await both.producer->provide("given", into), errc::already_exists);
      must_fail(co_await both.consumer->recv_buf("wanted", into), errc::already_exists);
      must(co_await both.consumer->recv_buf("given", into));
      must(co_await both.producer->provide("wanted", from));
    };
    auto all = co_await when_all(both.producer->provide("given", from),
                                 both.consumer->recv_buf("wanted", into), newcomers());
    must(std::get<0>(all));
    must(std::get<1>(all));

    const std::string long_key(1025, 'k');
    must_fail(co_await both.producer->provide(long_key, from), errc::too_large);
    must_fail(co_await both.consumer->recv_buf(long_key, into), errc::too_large);
  });
}

CONFORMANCE_CASE("an abort fails all who wait, and all who come later") {
  co_await on_both_paths([](exchange& both) -> task<> {
    std::vector<std::byte> buffer(10);
    auto abort = [&]() -> task<> {
      co_await both.check_moves(1);
      both.producer->abort("the step failed");
    };
    auto all = co_await when_all(both.producer->provide("a", buffer),
                                 both.consumer->recv_buf("b", buffer), abort());
    check_mentions(error_of(std::get<0>(all), errc::aborted), "the step failed");
    check_mentions(error_of(std::get<1>(all), errc::aborted), "the step failed");
    must_fail(co_await both.producer->provide("c", buffer), errc::aborted);
    must_fail(co_await both.consumer->recv_buf("c", buffer), errc::aborted);
  });
}

CONFORMANCE_CASE("a side that times out alone frees its key") {
  co_await on_both_paths([](exchange& both) -> task<> {
    std::vector<std::byte> buffer(10);
    must_fail(co_await with_timeout(5ms, both.producer->provide("key", buffer)), errc::timed_out);
    must_fail(co_await with_timeout(5ms, both.consumer->recv_buf("key", buffer)), errc::timed_out);
    co_await both.check_moves(20);
  });
}

enum class mishap : std::uint8_t { producer_stops, consumer_stops, consumer_dies };

/// Whenever it strikes, both sides end, and a consumer that succeeds has the bytes as they were.
task<bool> survives(exchange& both, mishap what, std::size_t turns) {
  std::vector<std::byte> from = pattern(3 * mib, 1);
  std::vector<std::byte> into(from.size());
  rendezvous_client consumer = co_await both.connect();
  auto wait_for_it = [&](mishap own) -> task<> {
    if (own != what) static_cast<void>(co_await sleep_for(1h));
    if (own != what) co_return;
    // Not before the two have met, or the other would rightly wait for ever.
    while (into.front() == std::byte{}) co_await yield();
    for (std::size_t i = 0; i < turns; ++i) co_await yield();
    if (own == mishap::consumer_dies) consumer.channel().abort();
  };
  auto give = [&]() -> task<result<void>> {
    auto race =
        co_await when_any(both.producer->provide("key", from), wait_for_it(mishap::producer_stops));
    fill(from, 2);
    co_return std::get<0>(race.results);
  };
  auto [given, race] = co_await when_all(
      give(), when_any(consumer.recv_buf("key", into), wait_for_it(mishap::consumer_stops),
                       wait_for_it(mishap::consumer_dies)));
  const result<transfer_path>& taken = std::get<0>(race.results);
  if (given || taken) CHECK(holds(into, 1));
  if (taken) must(given);
  co_return taken.has_value();
}

CONFORMANCE_CASE(
    "a side that stops or dies in the middle frees the other, and no wrong byte counts") {
  co_await on_both_paths(
      [](exchange& both) -> task<> {
        std::size_t failures = 0;
        for (const mishap what :
             {mishap::producer_stops, mishap::consumer_stops, mishap::consumer_dies}) {
          for (std::size_t i = 0; i < scaled(5, 100); ++i) {
            const bool taken = co_await survives(both, what, i * i);
            failures += taken ? 0 : 1;
          }
        }
        if (!in_vm()) CHECK(failures > 0);
        co_await both.check_moves(100);
      },
      0ms);
}

CONFORMANCE_CASE("a consumer that waits fails when the producer goes") {
  co_await on_path(std::nullopt, [](exchange& both) -> task<> {
    std::vector<std::byte> buffer(10);
    auto destroy = [&]() -> task<> {
      must(co_await sleep_for(5ms));
      both.producer.reset();
    };
    auto all = co_await when_all(both.consumer->recv_buf("key", buffer), destroy());
    must_fail(std::get<0>(all), errc::aborted);
  });
}

}  // namespace
}  // namespace adverb::test
