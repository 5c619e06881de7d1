#include <deque>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("thousands of connections work, at the documented cost in memory") {
  raise_descriptor_limit();
  const bool on_rdma = address_under_test().starts_with("rdma://");
  const std::size_t count = on_rdma || !memory_is_measurable ? 200 : 2000;
  channel_listener server = co_await listening_for_channels();
  std::deque<channel_pair> links;
  links.push_back(co_await channels_to(server));
  const std::size_t resident = memory_status("VmRSS");
  const std::size_t pinned = memory_status("VmPin");

  while (links.size() < count) links.push_back(co_await channels_to(server));
  for (channel_pair& link : links) co_await check_alive(link);

  const std::size_t ends = 2 * (count - 1);
  const std::size_t resident_each = (memory_status("VmRSS") - resident) / ends;
  const std::size_t pinned_each = (memory_status("VmPin") - pinned) / ends;
  MESSAGE("each end: ", resident_each, " bytes resident, ", pinned_each, " pinned");
  CHECK(pinned_each <= 256 * kib);
  if (memory_is_measurable) CHECK(resident_each <= (on_rdma ? 512 : 128) * kib);
  for (channel_pair& link : links) link.client.abort();
}

CONFORMANCE_CASE("connections that come and go, half of them abruptly, leave nothing behind") {
  channel_listener server = co_await listening_for_channels();
  std::size_t handlers = 0;
  auto counted_echo = [&](channel peer) -> task<> {
    ++handlers;
    co_await echo_messages(std::move(peer));
    --handlers;
  };
  auto cycle = [&](bool abrupt) -> task<> {
    channel peer = must(co_await channel::connect(server.local_address(), usual_channel_options()));
    co_await check_echoed(peer);
    co_await send_pattern(peer, 10, 1);
    if (abrupt) peer.abort();
  };
  auto use = [&]() -> task<> {
    channel keeps_the_device_open =
        must(co_await channel::connect(server.local_address(), usual_channel_options()));
    co_await check_echoed(keeps_the_device_open);
    const std::size_t descriptors = open_descriptors();
    const std::size_t pinned = memory_status("VmPin");
    const reactor_counters before = reactor_counters::current();
    const std::size_t cycles = scaled(200, 5000);
    for (std::size_t i = 0; i < cycles; ++i) co_await cycle(i % 2 == 0);
    co_await eventually([&] {
      return handlers == 1 && open_descriptors() <= descriptors && memory_status("VmPin") <= pinned;
    });
    co_await eventually([&] {
      const reactor_counters after = reactor_counters::current();
      return after.connections == before.connections &&
             after.total.registered_bytes == before.total.registered_bytes;
    });
  };
  co_await while_serving(server.serve(counted_echo), use());
}

CONFORMANCE_CASE("idle connections let the reactor sleep, also after half of them have closed") {
  channel_options options = usual_channel_options();
  options.liveness_limit = 1h;
  channel_listener server = co_await listening_for_channels(options);
  std::deque<channel_pair> links;
  while (links.size() < scaled(100, 100)) links.push_back(co_await channels_to(server, options));
  for (int round = 0; round < 2; ++round) {
    co_await check_alive(links.front());
    must(co_await sleep_for(50ms));
    const std::uint64_t before = reactor_counters::current().sleeps;
    must(co_await sleep_for(200ms));
    const std::uint64_t sleeps = reactor_counters::current().sleeps - before;
    CHECK((sleeps >= 1 && sleeps < 20));
    co_await check_alive(links.front());
    for (std::size_t closing = links.size() / 2; closing > 0; --closing) {
      must(co_await links.back().client.close());
      must(co_await links.back().server.wait_closed());
      links.pop_back();
    }
  }
}

}  // namespace
}  // namespace adverb::test
