#include <sys/resource.h>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

PLAIN_CONFORMANCE_CASE(
    "unprivileged, the defaults work in 8 MiB, and 64 MiB is refused with the remedy") {
  const child_outcome child = run_in_child([] {
    constexpr uid_t nobody = 65534;
    const rlimit limit{8 * mib, 8 * mib};
    if (::setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || ::setuid(nobody) != 0) std::abort();
    run([]() -> task<> {
      channel_pair link = co_await connected_channels();
      co_await check_alive(link);
      fmt::print(stderr, "{}", link.client.domain().allocate(64 * mib).error());
      co_await check_alive(link);
    });
  });
  CAPTURE(child.errors);
  CHECK(child.exit_code == 0);
  for (const char* part : {"RLIMIT_MEMLOCK", "8388608 bytes", "67108864 bytes", "ulimit -l"}) {
    CHECK(child.errors.find(part) != std::string::npos);
  }
}

}  // namespace
}  // namespace adverb::test
