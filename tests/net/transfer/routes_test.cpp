#include "transfer/initiator/routes.hpp"

#include "transfer_pair.hpp"

namespace adverb::test {
namespace {

using texts = std::vector<std::string>;

/// The routes to an engine that is reached at the first of its addresses, under the name `known`.
texts routes_for(const std::string& known, texts listed, const texts& from = {}) {
  using namespace adverb::detail::transfers;
  std::vector<socket_address> sources;
  for (const std::string& each : from) sources.push_back(must(socket_address::parse(each)));
  texts named;
  for (const route& each :
       plan_routes(routes_to(known, sources).front(), {.addresses = std::move(listed)}, sources)) {
    named.push_back(each.source ? each.source->ip() + ">" + each.address : each.address);
  }
  return named;
}

TEST_CASE("each address is paired with the source that is closest to it") {
  CHECK(
      routes_for("192.0.2.1:7", {"192.0.2.1:7", "198.51.100.1:7"}, {"198.51.100.2", "192.0.2.2"}) ==
      texts{"192.0.2.2>192.0.2.1:7", "198.51.100.2>198.51.100.1:7"});
  CHECK(routes_for("192.0.2.1:7", {"192.0.2.1:7", "192.0.2.2:7"}, {"192.0.2.3", "192.0.2.4"}) ==
        texts{"192.0.2.3>192.0.2.1:7", "192.0.2.4>192.0.2.2:7"});
  CHECK(routes_for("host:7", {"0.0.0.0:7"}, {"192.0.2.3", "192.0.2.4"}) ==
        texts{"192.0.2.3>host:7", "192.0.2.4>host:7"});
}

TEST_CASE("a wildcard stands for the known host, and another host's loopback for nothing") {
  CHECK(routes_for("host:7", {"0.0.0.0:7", "rdma://0.0.0.0:8", "127.0.0.1:9", "[fe80::1%lo]:1",
                              "?"}) == texts{"host:7", "rdma://host:8"});
  CHECK(routes_for("[::1]:7", {"[::]:7", "tcp://[::]:8", "127.0.0.1:9", "shm://a"}) ==
        texts{"[::1]:7", "tcp://[::1]:8", "127.0.0.1:9", "shm://a"});
}

TASK_TEST_CASE("a rail over TCP carries nothing while there is a better one") {
  transfer_pair link{301, 16 * kib};
  const texts addresses{"tcp://127.0.0.1:0", fmt::format("shm://rails-{}", ::getpid())};
  co_await link.start(addresses, usual_rail_options());
  const indices all = stepping(301, 2);
  must(co_await link.peer->read(link.plan(all, all)));
  const std::vector<rail_counters> rails = link.peer->rails();
  CHECK(rails.at(0).is_connected);
  CHECK(rails.at(0).bytes == 0);
  CHECK(rails.at(1).bytes == link.pool.size());
}

TASK_TEST_CASE("each source gets a rail") {
  const std::array sources{must(socket_address::parse("127.0.0.2")),
                           must(socket_address::parse("127.0.0.3"))};
  rail_options options = usual_rail_options();
  options.sources = sources;
  transfer_pair link{301, 16 * kib};
  const texts addresses{"tcp://127.0.0.1:0"};
  co_await link.start(addresses, options);
  const indices all = stepping(301, 2);
  must(co_await link.peer->write(link.plan(all, all)));
  for (std::size_t i = 0; i < sources.size(); ++i) {
    CHECK(link.peer->rails().at(i).source == sources[i]);
    CHECK(link.peer->rails().at(i).bytes > 0);
  }
}

TASK_TEST_CASE("options that can't work are refused") {
  const protection_domain domain = must(protection_domain::create());
  const texts none;
  const texts many(17, "tcp://127.0.0.1:0");
  must_fail(co_await transfer_engine::listen(domain, none), errc::invalid_argument);
  must_fail(co_await transfer_engine::listen(domain, many), errc::too_large);
  must_fail(co_await transfer_engine::listen(domain, "nonsense"), errc::invalid_address);
  must_fail(co_await transfer_peer::connect(domain, "nonsense"), errc::invalid_address);
  must_fail(co_await transfer_peer::connect(domain, "tcp://127.0.0.1:1", {.stall_limit = 0s}),
            errc::invalid_argument);
  must_fail(co_await transfer_engine::listen(domain, many[0], {.give_up_after = 0s}),
            errc::invalid_argument);
}

}  // namespace
}  // namespace adverb::test
