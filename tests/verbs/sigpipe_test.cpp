// Soft-iWARP sends on its TCP socket from the posting thread, which gets SIGPIPE if the peer has
// just gone. That would end this program.

#include <csignal>

#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

bool is_sigpipe_blocked() {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, SIGPIPE) == 1;
}

CONFORMANCE_CASE("a SIGPIPE that posting raises is dropped, and the thread's mask is as before") {
  connection link = co_await connected();
  device_tap tap{link.client};
  for (const std::uint64_t bytes : {std::uint64_t{8}, std::uint64_t{8}, 64 * kib}) {
    tap.next_post = [&tap](ibv_send_wr* first, ibv_send_wr** bad) {
      REQUIRE(std::raise(SIGPIPE) == 0);
      return tap.forward(first, bad);
    };
    must(co_await link.client.write(link.local.slice(0, bytes), link.remote.slice(0, bytes)));
    CHECK(!tap.next_post);
    CHECK(!is_sigpipe_blocked());
  }
}

CONFORMANCE_CASE("a peer that closes in the middle of a chain ends only the connection") {
  for (int round = 0; round < 100; ++round) {
    connection link = co_await connected(256 * kib);
    // The key that the client has is stale from here on, so the peer closes at the first WRITE.
    link.target = must(link.server.domain().allocate(8, any_access));
    std::vector<task<outcome>> writes;
    while (writes.size() < 32)
      writes.push_back(as_task(link.client.write(link.local, link.remote)));
    const std::vector<outcome> outcomes = co_await when_all(std::move(writes));
    co_await check_ended(link.client);
  }
}

}  // namespace
}  // namespace adverb::test
