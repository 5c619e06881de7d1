#include <cstring>

#include "support/connection.hpp"

namespace adverb::test {
namespace {

// A device that still reads a buffer after its await has returned shows only on a slow link, so
// these cases also run with ADVERB_TEST_DELAY.

constexpr std::uint64_t lanes = 8;
constexpr std::array<std::uint64_t, 3> reused_sizes{32, 8 * kib, 64 * kib};

task<> then_overwrite(task<outcome> work, registered_slice buffer) {
  must(co_await work);
  std::memset(buffer.bytes().data(), 0, buffer.size());
}

CONFORMANCE_CASE("the link is as slow as the environment asks") {
  connection link = co_await connected();
  const time_point began = now();
  must(co_await link.client.flush(link.remote));
  CHECK(now() - began >= 2 * link_delay());
}

CONFORMANCE_CASE("a WRITE's buffer may be overwritten as soon as its await returns") {
  connection link = co_await connected(lanes * 64 * kib);
  for (std::uint64_t round = 0; round < 9; ++round) {
    const std::uint64_t size = reused_sizes[round % 3];
    CAPTURE(size);
    std::vector<task<>> writes;
    for (std::uint64_t lane = 0; lane < lanes; ++lane) {
      const registered_slice buffer = link.local.slice(lane * size, size);
      const remote_slice to = link.remote.slice(lane * size, size);
      fill(buffer.bytes(), (round * lanes) + lane);
      writes.push_back(then_overwrite(as_task(link.client.write(buffer, to)), buffer));
    }
    co_await when_all(std::move(writes));
    must(co_await link.client.flush(link.remote));
    for (std::uint64_t lane = 0; lane < lanes; ++lane) {
      CHECK(holds(link.target.slice(lane * size, size).bytes(), (round * lanes) + lane));
    }
  }
}

CONFORMANCE_CASE("a SEND's buffer may be overwritten as soon as its await returns") {
  connection link = co_await connected(lanes * 64 * kib);
  for (std::uint64_t round = 0; round < 9; ++round) {
    const std::uint64_t size = reused_sizes[round % 3];
    CAPTURE(size);
    std::vector<receive_request> receives;
    std::vector<task<>> sends;
    for (std::uint64_t lane = 0; lane < lanes; ++lane) {
      const registered_slice buffer = link.local.slice(lane * size, size);
      fill(buffer.bytes(), (round * lanes) + lane);
      receives.push_back(
          co_await posted_receive(link.server, link.target.slice(lane * size, size)));
      sends.push_back(then_overwrite(as_task(link.client.send(buffer)), buffer));
    }
    co_await when_all(std::move(sends));
    for (std::uint64_t lane = 0; lane < lanes; ++lane) {
      must(co_await receives[lane].completion());
      CHECK(holds(link.target.slice(lane * size, size).bytes(), (round * lanes) + lane));
    }
  }
}

CONFORMANCE_CASE("a READ has its data when it returns, though a later WRITE completes first") {
  connection link = co_await connected(128 * kib);
  const registered_slice into = link.local.slice(0, 64 * kib);
  auto read = [&](std::size_t seed) -> task<> {
    must(co_await link.client.read(into, link.remote.slice(0, 64 * kib)));
    CHECK(holds(into.bytes(), seed));
  };
  auto write = [&]() -> task<> {
    must(co_await link.client.write(link.local.slice(64 * kib, 8), link.remote.slice(64 * kib, 8)));
  };
  for (std::size_t round = 0; round < 4; ++round) {
    fill(link.target.bytes(), round);
    co_await when_all(read(round), write());
  }
}

CONFORMANCE_CASE("a stopped READ never touches its buffer once its await has returned") {
  // With no grace the READ is cut off in flight; with much, it is waited for.
  for (const duration grace : std::array<duration, 3>{0ms, 15ms, 30s}) {
    CAPTURE(grace.count());
    queue_pair_options options = usual_options();
    options.grace_period = grace;
    connection link = co_await connected(mib, options);
    fill(link.target.bytes(), 1);
    const outcome read =
        co_await stopped_after_posting(as_task(link.client.read(link.local, link.remote)));
    if (read || grace == 30s) {
      must(read);
      CHECK(holds(link.local.bytes(), 1));
    } else {
      must_fail(read, errc::effect_unknown);
    }
    fill(link.local.bytes(), 2);
    if (!read) must(co_await link.server.wait_closed());
    must(co_await sleep_for(10ms + (4 * link_delay())));
    CHECK(holds(link.local.bytes(), 2));
  }
}

}  // namespace
}  // namespace adverb::test
