// These name addresses of the VM's network and change its links, and so run nowhere else.

#include "support/process.hpp"
#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

bool lacks_the_vm() {
  if (!in_vm()) skip("these addresses exist only in the VM: see ./dev test-rdma");
  return !in_vm();
}

/// Drops the packets of Soft-RoCE while it lives. Soft-iWARP and TCP go on.
class cut_roce : adverb::detail::pinned {
 public:
  cut_roce() { output_of("ip rule add pref 5 ipproto udp dport 4791 blackhole"); }
  ~cut_roce() { output_of("ip rule del pref 5"); }
};

/// Moves all pages, with RoCE cut in the middle. The first rail is that.
task<> check_failover(transfer_pair& link, bool writes) {
  const indices own = stepping(1001, 3);
  const indices remote = stepping(1001, 5);
  std::optional<cut_roce> cut;
  const auto cut_it = [&] { cut.emplace(); };
  CAPTURE(writes);
  const std::vector<rail_counters> before = link.peer->rails();
  REQUIRE(before.at(0).transport == transport::rdma);
  if (writes) fill(link.local->bytes(), 1);
  lease lent = link.lend(remote, both_ways);
  const transfer_options under{.lease = lent.token(), .note = writes ? "all" : ""};
  const page_plan plan = link.plan(own, remote);
  auto moving = writes ? link.peer->write(plan, under) : link.peer->read(plan, under);
  must(co_await midway(*link.peer, std::move(moving), doing(cut_it)));
  must(co_await lent.end());
  CHECK(link.agree(own, remote));
  if (writes) must(must(co_await link.engine->next_note()).outcome);
  CHECK(link.peer->rails().at(0).failures > before.at(0).failures);
  CHECK(link.peer->rails().at(1).bytes > before.at(1).bytes);

  // Whatever RoCE still tries to deliver must not reach the pages, which are reused at once.
  fill(link.pool.bytes(), 2);
  cut.reset();
  co_await eventually([&] { return link.peer->rails().at(0).is_connected; });
  const std::uint64_t carried = link.peer->rails().at(0).bytes;
  must(co_await link.peer->read(plan));
  CHECK(link.peer->rails().at(0).bytes > carried);
  CHECK(holds(link.pool.bytes(), 2));
}

TASK_TEST_CASE("Soft-iWARP goes on when Soft-RoCE is cut, which is used again afterwards") {
  if (lacks_the_vm()) co_return;
  const std::array sources{must(socket_address::parse("10.78.0.1")),
                           must(socket_address::parse("10.77.0.2"))};
  const rail_options options{.sources = sources, .give_up_after = 60s};
  const std::vector<std::string> addresses{"rdma://10.77.0.1:0", "rdma://10.78.0.1:0"};
  transfer_pair link{1001, 16 * kib};
  co_await link.start(addresses, options);
  co_await eventually([&] { return link.peer->rails().at(1).is_connected; });
  for (const bool writes : {false, true}) co_await check_failover(link, writes);
}

TASK_TEST_CASE("an address without a scheme falls back to TCP, and comes back to RDMA") {
  if (lacks_the_vm()) co_return;
  const std::array sources{must(socket_address::parse("10.77.0.2"))};
  const rail_options options{.sources = sources, .give_up_after = 60s};
  const std::vector<std::string> addresses{"10.77.0.1:0"};
  for (const bool writes : {false, true}) {
    // A rail that reconnects during a cut may find an RDMA path that the next cut would miss.
    transfer_pair link{1001, 16 * kib};
    co_await link.start(addresses, options);
    co_await eventually([&] { return link.peer->rails().at(1).is_connected; });
    CHECK(link.peer->rails().at(1).transport == transport::tcp);
    co_await check_failover(link, writes);
  }
}

TASK_TEST_CASE("an engine at a wildcard address gives a rail to each of its RoCE ports") {
  if (lacks_the_vm()) co_return;
  const protection_domain domain = must(protection_domain::create());
  const transfer_engine engine = must(co_await transfer_engine::listen(domain, "0.0.0.0:0"));
  const std::uint16_t port = must(address::parse(engine.local_addresses()[0])).port();
  const std::string known = fmt::format("10.77.0.1:{}", port);
  const transfer_peer peer = must(co_await transfer_peer::connect(domain, known));
  const std::string other = fmt::format("10.77.0.2:{}", port);
  const auto is_up = [&other](const rail_counters& each) {
    return each.address == other && each.is_connected && each.transport == transport::rdma;
  };
  co_await eventually([&] { return std::ranges::any_of(peer.rails(), is_up); });
  CHECK(std::ranges::count(peer.rails(), known, &rail_counters::address) == 1);
}

}  // namespace
}  // namespace adverb::test
