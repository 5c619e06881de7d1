#include <nlohmann/json.hpp>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

task<nlohmann::json> info_as_json(std::string before, std::string after = "") {
  process info{fmt::format("{} adverb-info --json {}", before, after)};
  co_await check_succeeds(info);
  co_return nlohmann::json::parse(info.output());
}

TASK_TEST_CASE("adverb-info lists the devices, the limit and the back end") {
  const nlohmann::json host =
      co_await info_as_json("prlimit --memlock=1048576 env ADVERB_BACKEND=io_uring");
  CHECK(host["devices"].size() == must(device::list()).size());
  CHECK(host["devices"].back()["capabilities"]["atomics"] == true);
  CHECK(host["lockable_bytes"] == 1'048'576);
  CHECK(host["io_uring_features"][0] == "multishot_poll");

  process text{"adverb-info"};
  co_await check_succeeds(text, "device builtin (builtin)");
  if (host["devices"].size() == 1)
    co_await check_succeeds(text, "rdma link add rxe0 type rxe netdev ");
  if (!in_vm()) co_return;
  co_await check_succeeds(text, "device rxe0 (roce)\n  port 1: active, MTU 4096, at 10.77.0.1");
  co_await check_succeeds(text, "device siw0 (iwarp)\n  port 1: active");
  co_await check_succeeds(text, "no problem found");
  CHECK(host["problems"][0]["problem"].get<std::string>().ends_with("about 36 quiet channels"));

  process elsewhere{"unshare --net adverb-info"};
  co_await check_succeeds(elsewhere, "port 1 of rxe0 has no IP address");
}

TASK_TEST_CASE("adverb-info says which transport an address gets, and why") {
  channel_listener server = must(co_await channel::listen("127.0.0.1:0"));
  const nlohmann::json way = co_await info_as_json("", server.local_address());
  CHECK(way["transport"] == "shm");
  CHECK(way["why"] == "passed over rdma: the listener is on loopback");
  process demand{"adverb-info rdma://" + server.local_address()};
  co_await check_fails(demand, 1, "no RDMA device");
  server.close();
  process absent{"adverb-info " + server.local_address()};
  co_await check_fails(absent, 1, "refused");
}

}  // namespace
}  // namespace adverb::test
