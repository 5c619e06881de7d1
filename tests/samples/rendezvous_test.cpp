#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("adverb-rendezvous moves tensors, and names the path") {
  running_server server = co_await start_server("adverb-rendezvous", "--count 3 --size 3M");
  process consumer{fmt::format("adverb-rendezvous receive {} --count 3 --size 3M", server.address)};
  co_await check_succeeds(consumer, "3 x 3145728 bytes received and verified");
  co_await check_succeeds(
      consumer, server.address.starts_with("rdma") ? "by one-sided READs" : "in the responses");
  co_await check_succeeds(server.program, "provided 3");
}

CONFORMANCE_CASE("both sides of adverb-rendezvous hear of a size that they disagree on") {
  running_server server = co_await start_server("adverb-rendezvous", "--size 100");
  process consumer{fmt::format("adverb-rendezvous receive {} --size 200", server.address)};
  co_await check_fails(consumer, 1, "length mismatch");
  co_await check_fails(server.program, 1, "length mismatch");
}

}  // namespace
}  // namespace adverb::test
