#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "support/channel_pair.hpp"

namespace adverb::test {

inline constexpr access both_ways = access::remote_read | access::remote_write;
using indices = std::vector<std::uint32_t>;

/// With patience for a loaded machine.
inline rail_options usual_rail_options() {
  return {.channel = usual_channel_options(), .stall_limit = 60s, .give_up_after = 120s};
}

/// 0, `step`, 2 * `step` and so on, modulo `count`: all of them, if the two share no factor.
inline indices stepping(std::uint32_t count, std::uint64_t step = 1) {
  indices made(count);
  for (std::uint32_t i = 0; i < count; ++i) made[i] = static_cast<std::uint32_t>(i * step % count);
  return made;
}

inline std::uint64_t total(const transfer_peer& peer, std::uint64_t rail_counters::* field) {
  std::uint64_t sum = 0;
  for (const rail_counters& each : peer.rails()) sum += each.*field;
  return sum;
}

/// An engine with the segment "pool", in which page i holds pattern i, and a peer with as many
/// zeroed pages. Each has a domain of its own.
struct transfer_pair : adverb::detail::pinned {
  transfer_pair(std::uint32_t pages, std::uint64_t its_page_bytes)
      : page_bytes(its_page_bytes),
        pool(must(owner_domain.allocate(pages * page_bytes, both_ways))),
        local(must(domain.allocate(pages * page_bytes, access::read_target))) {
    for (std::uint32_t i = 0; i < pages; ++i) fill(far(i), i);
  }

  task<> start(std::vector<std::string> addresses, rail_options options) {
    engine = must(co_await transfer_engine::listen(owner_domain, addresses, options));
    offered = must(engine->expose("pool", pool, both_ways));
    peer = must(co_await transfer_peer::connect(domain, engine->local_addresses()[0], options));
    theirs = must(co_await peer->open("pool"));
  }

  /// On the device under test.
  task<> start(std::size_t rails = 2) {
    std::vector<std::string> addresses;
    while (addresses.size() < rails) addresses.push_back(address_under_test());
    return start(std::move(addresses), usual_rail_options());
  }

  [[nodiscard]] std::span<std::byte> near(std::uint32_t page) const {
    return local->bytes().subspan(page * page_bytes, page_bytes);
  }
  [[nodiscard]] std::span<std::byte> far(std::uint32_t page) const {
    return pool.bytes().subspan(page * page_bytes, page_bytes);
  }
  [[nodiscard]] page_plan plan(const indices& own, const indices& remote) const {
    return {page_bytes, {*local, own}, {theirs, remote}};
  }
  [[nodiscard]] lease lend(const indices& pages, access allowed, duration term = 1h) {
    return must(offered->lend({page_bytes, pages}, allowed, term));
  }
  /// Whether each local page is the same as its remote one.
  [[nodiscard]] bool agree(const indices& own, const indices& remote) const {
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!same(near(own[i]), far(remote[i]))) return false;
    }
    return true;
  }

  std::uint64_t page_bytes;
  protection_domain owner_domain = must(protection_domain::create());
  protection_domain domain = must(protection_domain::create());
  region pool;
  std::optional<region> local;
  std::optional<transfer_engine> engine;
  std::optional<segment> offered;
  std::optional<transfer_peer> peer;
  remote_segment theirs;
};

/// Awaits `work`, and does `action` once the peer's rails have completed some bytes more.
inline task<result<void>> midway(transfer_peer& peer, task<result<void>> work, task<> action) {
  const auto act = [&]() -> task<> {
    const std::uint64_t before = total(peer, &rail_counters::bytes);
    // A simulation's clock moves only while all tasks wait.
    while (total(peer, &rail_counters::bytes) == before) must(co_await sleep_for(1us));
    task<> own = std::move(action);
    co_await own;
  };
  auto both = co_await when_all(std::move(work), act());
  co_return std::get<0>(both);
}

/// A task that calls `action`, which must outlive it.
template <class Action>
task<> doing(const Action& action) {
  action();
  co_return;
}

}  // namespace adverb::test
