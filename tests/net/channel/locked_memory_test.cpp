#include <sys/resource.h>
#include <unistd.h>

#include <deque>

#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

constexpr std::size_t lockable_bytes = 8 * mib;

/// Only a failed `must` or REQUIRE in `body` counts, since it runs in a child.
void check_as_nobody(task<> (&body)()) {
  if (!in_vm()) return skip("only an RDMA device locks memory: see ./dev test-rdma");
  const child_outcome child = run_in_child([&] {
    constexpr uid_t nobody = 65534;
    const rlimit limit{lockable_bytes, lockable_bytes};
    raise_descriptor_limit();
    if (::setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || ::setuid(nobody) != 0) std::abort();
    run(&body);
  });
  CAPTURE(child.errors);
  CHECK(child.exit_code == 0);
}

task<> open_150_ends() {
  channel_listener server = co_await listening_for_channels();
  std::deque<channel_pair> links;
  while (links.size() < 75) links.push_back(co_await channels_to(server));
  for (channel_pair& link : links) co_await check_alive(link);
  for (channel_pair& link : links) link.client.abort();
}

PLAIN_CONFORMANCE_CASE("unprivileged, 150 channel ends fit in 8 MiB of locked memory") {
  check_as_nobody(open_150_ends);
}

task<> send_with_nothing_left_to_lock() {
  channel_pair link = co_await connected_channels();
  std::vector<region> hoard;
  std::size_t locked = 0;
  for (std::size_t size = mib; size >= 4 * kib;) {
    result<region> more = link.client.domain().allocate(size);
    if (more) {
      hoard.push_back(std::move(*more));
      REQUIRE((locked += size) <= lockable_bytes);
    } else {
      size /= 2;
    }
  }
  constexpr std::size_t size = 2 * mib;
  auto both_ways =
      when_all(send_pattern(link.client, size, 1), expect_pattern(link.server, size, 1),
               send_pattern(link.server, size, 2), expect_pattern(link.client, size, 2));
  co_await both_ways;
  co_await check_alive(link);
}

PLAIN_CONFORMANCE_CASE("large messages get through when no lockable memory is left") {
  check_as_nobody(send_with_nothing_left_to_lock);
}

}  // namespace
}  // namespace adverb::test
