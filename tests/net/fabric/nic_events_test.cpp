#include "fabric.hpp"
#include "net/listening.hpp"
#include "shim/nic_shim.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("port events are logged once, and end no connection") {
  connection link = co_await connected();
  const log_capture log;
  REQUIRE(shim::inject_async_event("rxe0", IBV_EVENT_PORT_ERR) == 1);
  REQUIRE(shim::inject_async_event("rxe0", IBV_EVENT_PORT_ACTIVE) == 1);
  co_await eventually([&log] { return log.entries.size() >= 2; });
  co_await check_alive(link);
  REQUIRE(log.entries.size() == 2);
  check_mentions(log.entries[0], "rxe0");
  check_mentions(log.entries[0], "port 1 reported: port error");
  check_mentions(log.entries[1], "port 1 reported: port active");
}

CONFORMANCE_CASE("when its address moves, a listener listens again and its connections end") {
  listener server = co_await listening();
  connection before = co_await connected_to(server);
  const log_capture log;
  REQUIRE(shim::inject_cm_event(shim::cm_ids::listeners, RDMA_CM_EVENT_ADDR_CHANGE) == 1);
  REQUIRE(shim::inject_cm_event(shim::cm_ids::connections, RDMA_CM_EVENT_ADDR_CHANGE) == 2);
  co_await check_ended(before.client);
  co_await check_ended(before.server);
  check_mentions(before.client.status().error(), "moved to another device");
  co_await eventually([&log] { return count_logged(log, "adverb listens again") > 0; });

  auto connect_when_back = [&server]() -> task<queue_pair> {
    result<queue_pair> client = error{errc::refused};
    // A request that the old listener had not taken is rejected with it.
    while (client == errc::refused || client == errc::rejected)
      client = co_await connect(server.local_address(), usual_options());
    co_return must(std::move(client));
  };
  auto [client, accepted] = co_await when_all(connect_when_back(), server.accept());
  connection after{std::move(client), must(std::move(accepted)), 8};
  co_await check_alive(after);
  CHECK(count_logged(log, "adverb listens again") == 1);
}

CONFORMANCE_CASE("a reset without private data is a closed port, and no rejection") {
  listener server = co_await listening();
  const shim::next_cm_event reset{RDMA_CM_EVENT_REJECTED,
                                  {.status = -ECONNRESET, .no_private_data = true}};
  auto drop = [](connection_request& /*request*/) -> task<> { co_return; };
  must_fail(co_await connect_and_answer(server, drop), errc::refused);
  CHECK(reset.happened());
}

CONFORMANCE_CASE("a failure inside librdmacm is told by its errno, and not blamed on the peer") {
  listener server = co_await listening();
  std::optional<result<queue_pair>> accepted;
  auto accept = [&accepted](connection_request& request) -> task<> {
    accepted.emplace(co_await request.accept());
  };
  {
    const shim::next_cm_event no_path{
        RDMA_CM_EVENT_ESTABLISHED,
        {.type = RDMA_CM_EVENT_CONNECT_ERROR, .status = -1, .error = ENETUNREACH}};
    const result<queue_pair> client = co_await connect_and_answer(server, accept);
    check_mentions(error_of(client, errc::no_route), "this end could not connect");
  }
  const shim::next_accept_fails local{EINVAL};
  must_fail(co_await connect_and_answer(server, accept), {errc::rejected, errc::refused});
  check_mentions(error_of(*accepted, errc::disconnected), "this end could not connect");
}

CONFORMANCE_CASE("a path query that times out blames the subnet manager") {
  const listener server = co_await listening();
  const shim::next_cm_event silent{RDMA_CM_EVENT_ROUTE_RESOLVED,
                                   {.type = RDMA_CM_EVENT_ROUTE_ERROR, .status = -ETIMEDOUT}};
  check_mentions(
      error_of(co_await connect(server.local_address(), usual_options()), errc::unreachable),
      "subnet manager");
}

}  // namespace
}  // namespace adverb::test
