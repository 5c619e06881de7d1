#include <malloc.h>

#include <deque>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

bool runs_slowly() { return in_vm() || !memory_is_measurable; }

/// Small round trips, large messages both ways, and one-sided operations. Meanwhile each end's
/// domain has one more region of `size`.
task<> carry_every_kind(channel_pair& link, std::size_t size) {
  const region near = must(link.client.domain().allocate(size, any_access));
  const region far = must(link.server.domain().allocate(size, any_access));
  const remote_slice remote = must(link.server.describe(far));
  for (int i = 0; i < 20; ++i) co_await check_alive(link);

  auto both_ways =
      when_all(send_pattern(link.client, size, 1), expect_pattern(link.server, size, 1),
               send_pattern(link.server, size, 2), expect_pattern(link.client, size, 2));
  co_await both_ways;

  fill(near.bytes(), 3);
  auto registered = when_all(link.client.send(registered_slice{near}),
                             link.server.receive(registered_slice{far}));
  const auto [sent, received] = co_await registered;
  must(sent);
  CHECK(must(received) == size);
  CHECK(holds(far.bytes(), 3));

  fill(near.bytes(), 4);
  must(co_await link.client.write(near, remote));
  must(co_await link.client.flush(remote));
  CHECK(holds(far.bytes(), 4));
  fill(far.bytes(), 5);
  must(co_await link.client.read(near, remote));
  CHECK(holds(near.bytes(), 5));
}

std::uint64_t most_registered(const channel_pair& link) {
  return std::max(link.client.counters().registered_bytes, link.server.counters().registered_bytes);
}

/// Without the heap's free pages, whose number depends on how many ends were busy at once.
std::size_t resident_beyond(std::size_t before) {
  ::malloc_trim(0);
  return std::max(memory_status("VmRSS"), before) - before;
}

CONFORMANCE_CASE("after traffic and a quiet spell, an end is small") {
  raise_descriptor_limit();
  const std::size_t count = runs_slowly() ? 6 : 200;
  channel_listener server = co_await listening_for_channels();
  std::deque<channel_pair> links;
  // This one pays for what the whole reactor needs.
  links.push_back(co_await channels_to(server));
  co_await carry_every_kind(links.front(), 512 * kib);
  // What earlier cases have freed would hide as much growth.
  ::malloc_trim(0);
  const std::size_t before = memory_status("VmRSS");

  while (links.size() <= count) {
    links.push_back(co_await channels_to(server));
    co_await carry_every_kind(links.back(), 512 * kib);
  }

  const transport way = links.front().client.transport();
  // On RDMA the driver's own queues outweigh the channel.
  const bool weighs = memory_is_measurable && way != transport::rdma;
  if (!memory_is_measurable && way != transport::rdma) skip("a sanitizer hides resident memory");
  const std::size_t allowed = (way == transport::shm ? 128 : 48) * kib;
  std::size_t resident_each = 0;
  std::uint64_t registered_each = 0;
  const time_point deadline = now() + 10s;
  co_await eventually([&] {
    if (weighs) resident_each = resident_beyond(before) / (2 * count);
    registered_each = 0;
    for (const channel_pair& link : links)
      registered_each = std::max(registered_each, most_registered(link));
    return (resident_each <= allowed && registered_each <= 48 * kib) || now() > deadline;
  });
  MESSAGE("each end: ", resident_each, " bytes resident, ", registered_each, " registered");
  CHECK(resident_each <= allowed);
  CHECK(registered_each <= 48 * kib);
  co_await carry_every_kind(links.back(), 512 * kib);
}

CONFORMANCE_CASE("a buffer_bytes that is set is a cap, whatever the traffic") {
  const std::size_t size = runs_slowly() ? 512 * kib : 8 * mib;
  for (const std::uint64_t cap : {32 * kib, 100'000 + kib, 256 * kib, mib}) {
    CAPTURE(cap);
    channel_options options = usual_channel_options();
    options.buffer_bytes = cap;
    channel_pair link = co_await connected_channels(options);
    CHECK(most_registered(link) <= cap);
    std::uint64_t most = 0;
    bool busy = true;
    auto carry = [&]() -> task<> {
      for (int i = 0; i < 2; ++i) co_await carry_every_kind(link, size);
      busy = false;
    };
    auto watch = [&]() -> task<> {
      while (busy) {
        most = std::max(most, most_registered(link));
        must(co_await sleep_for(in_vm() ? 5ms : 50us));
      }
    };
    auto both = when_all(carry(), watch());
    co_await both;
    CHECK(most <= size + cap);
    CHECK(most_registered(link) <= cap);
  }
}

/// Checks that `total` bytes are accepted before the peer receives any, in messages of many sizes.
/// Two ends that each send before they receive would deadlock if a quiet channel took less.
task<> check_takes_unreceived(channel_options options, std::size_t total) {
  // Every message also needs room for its length.
  constexpr std::size_t framing = 4;
  for (const std::size_t size : {std::size_t{16}, std::size_t{1000}, total - framing}) {
    INFO(total, " bytes in messages of ", size);
    channel_pair link = co_await connected_channels(options);
    const std::size_t count = total / (size + framing);
    for (std::size_t i = 0; i < count; ++i) {
      const std::vector<std::byte> bytes = pattern(size, i);
      must(co_await with_timeout(10s, link.client.send(bytes)));
    }
    for (std::size_t i = 0; i < count; ++i) co_await expect_pattern(link.server, size, i);
  }
}

CONFORMANCE_CASE("by default, a peer that does not receive takes 90 KiB of messages") {
  co_await check_takes_unreceived(usual_channel_options(), 90 * kib);
}

CONFORMANCE_CASE("a peer that does not receive takes at least a quarter of its buffer_bytes") {
  for (const std::uint64_t bytes : {32 * kib, 256 * kib, runs_slowly() ? 512 * kib : 4 * mib}) {
    channel_options options = usual_channel_options();
    options.buffer_bytes = bytes;
    co_await check_takes_unreceived(options, bytes / 4);
  }
}

CONFORMANCE_CASE("a message that is too long for a receive is refused without being assembled") {
  const std::size_t size = (runs_slowly() ? 32 : 256) * mib;
  channel_pair link = co_await connected_channels();
  const std::vector<std::byte> part = pattern(mib, 1);
  const std::vector<std::span<const std::byte>> parts(size / mib, part);
  auto refuse_and_then_take = [&]() -> task<> {
    std::array<std::byte, 1000> small{};
    ::malloc_trim(0);
    const std::size_t before = memory_status("VmRSS");
    for (int i = 0; i < 2; ++i) {
      must_fail(co_await link.server.receive(small), errc::length_mismatch);
      must(co_await sleep_for(100ms));
    }
    if (memory_is_measurable) {
      CHECK(resident_beyond(before) < 16 * mib);
    } else {
      skip("a sanitizer hides resident memory");
    }
    const message whole = must(co_await link.server.receive());
    REQUIRE(whole.size() == size);
    for (std::size_t at = 0; at < size; at += mib)
      REQUIRE(same(whole.bytes().subspan(at, mib), part));
  };
  auto both = when_all(link.client.send(parts), refuse_and_then_take());
  const auto [sent, taken] = co_await both;
  must(sent);
}

}  // namespace
}  // namespace adverb::test
