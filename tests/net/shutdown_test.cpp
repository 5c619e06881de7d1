#include "listening.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

/// What is pending when a reactor goes, and how each wait ended.
struct pending_work {
  task<> start() {
    server = co_await listening(with_depth(1));
    link = co_await connected_to(*server, 8, with_depth(1));
    reactor::current().spawn(note(server->accept()));
    reactor::current().spawn(note(sleep_for(1h)));
    reactor::current().spawn(note(link->server.recv(link->target)));
    co_await yield();
  }

  template <awaitable Work>
  task<> note(Work work) {
    const auto ended = co_await work;
    endings.push_back(ended ? errc{} : ended.error().code());
  }

  std::optional<listener> server;
  std::optional<connection> link;
  std::vector<errc> endings;
};

PLAIN_CONFORMANCE_CASE("a reactor that goes cancels an accept, a receive and a timer, once each") {
  std::optional<std::size_t> descriptors;
  for (int round = 0; round < (in_vm() ? 20 : 200); ++round) {
    {
      pending_work work;
      run([&] { return work.start(); });
      CHECK(work.endings == std::vector<errc>(3, errc::cancelled));
    }
    // The first round opens the devices, which stay open.
    if (!descriptors) descriptors = open_descriptors();
    CHECK(open_descriptors() == *descriptors);
  }
}

CONFORMANCE_CASE("a client with 64 operations in flight to a paused server returns from main") {
  listener server = co_await listening();
  process client{"adverb-test-leaving-client " + server.local_address()};

  connection_request request = must(co_await server.next_request());
  queue_pair qp = must(request.prepare());
  const region memory = must(qp.domain().allocate(64 * kib, any_access));
  const auto described = must(qp.describe(memory)).encode();
  receive_request hello = co_await posted_receive(qp, {});
  must(co_await qp.establish(described));
  must(co_await hello.completion());

  // This thread serves nothing from here on.
  client.wait_for_success();
  CHECK(client.output() == "64 in flight\n64 ended\n");
  co_await check_ended(qp);
}

}  // namespace
}  // namespace adverb::test
