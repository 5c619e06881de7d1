// A real server, under a real limit.

#include "support/channel_pair.hpp"
#include "support/process.hpp"

#include <sys/resource.h>

#include <fstream>
#include <vector>

namespace adverb::test {
namespace {

/// Lets the process map only so much more than it has.
void cap_memory_of(const process& server, std::size_t more_bytes) {
  std::size_t pages = 0;
  std::ifstream{fmt::format("/proc/{}/statm", server.id())} >> pages;
  const rlim_t most = (pages * static_cast<std::size_t>(::getpagesize())) + more_bytes;
  const rlimit cap{most, most};
  REQUIRE(::prlimit(server.id(), RLIMIT_AS, &cap, nullptr) == 0);
}

CONFORMANCE_CASE(
    "under a cap on memory, a server refuses the clients that don't fit, and goes on") {
  if (!memory_is_measurable) co_return skip("a sanitizer has memory of its own");
  raise_descriptor_limit();
  const running_server server = co_await start_server("adverb-echo");
  const std::string& address = server.address;
  channel first = must(co_await channel::connect(address, usual_channel_options()));
  co_await check_echoed(first);
  cap_memory_of(server.program, 20 * mib);

  std::vector<task<result<channel>>> storm;
  while (storm.size() < 1000) storm.push_back(channel::connect(address, usual_channel_options()));
  std::vector<result<channel>> clients = co_await when_all(std::move(storm));
  int refused = 0;
  for (const result<channel>& each : clients) {
    if (each) continue;
    const error failure = error_of(each, errc::out_of_resources);
    CHECK(failure.message().find("RLIMIT_AS") != std::string::npos);
    ++refused;
  }
  CHECK(refused > 0);
  CHECK(refused < 1000);
  co_await check_echoed(first);

  clients.clear();
  channel_options patient = usual_channel_options();
  patient.retry_for = 30s;
  channel later = must(co_await channel::connect(address, patient));
  co_await check_echoed(later);
}

}  // namespace
}  // namespace adverb::test
