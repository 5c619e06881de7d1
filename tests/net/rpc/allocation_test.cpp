#include "calling.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("small calls allocate nothing in steady state") {
  if (!frames_are_pooled) co_return skip("AddressSanitizer turns the frame pool off");
  bool all_well = true;
  std::size_t before = 0;
  std::size_t allocations = 0;
  auto lane = [&](rpc_client& client, bool counts) -> task<> {
    for (int round = 0; round < 200; ++round) {
      if (counts && round == 100) before = heap_allocations();
      if (counts && round == 180) allocations = heap_allocations() - before;
      const result<message> reply = co_await client.call("echo", "ping", {.timeout = 1h});
      all_well = all_well && reply && reply->text() == "ping";
    }
  };
  rpc_server methods;
  auto use = [&](rpc_client& client) -> task<> {
    co_await when_all(lane(client, true), lane(client, false), lane(client, false));
  };
  co_await with_client(methods, use);
  CHECK(all_well);
  CHECK(allocations == 0);
}

}  // namespace
}  // namespace adverb::test
