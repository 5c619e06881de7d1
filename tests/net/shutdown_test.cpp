#include <filesystem>

#include "listening.hpp"
#include "support/program.hpp"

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
  std::vector<std::string> command;
  command.push_back(std::filesystem::read_symlink("/proc/self/exe")
                        .replace_filename("adverb-test-leaving-client"));
  command.push_back(server.local_address());
  program client{command};

  connection_request request = must(co_await server.next_request());
  queue_pair qp = must(request.prepare());
  const region memory = must(qp.domain().allocate(64 * kib, any_access));
  const auto described = must(qp.describe(memory)).encode();
  receive_request hello = co_await posted_receive(qp, {});
  must(co_await qp.establish(described));
  must(co_await hello.completion());

  // This thread serves nothing from here on.
  CHECK(client.finish() == "64 in flight\n64 ended\n");
  co_await check_ended(qp);
}

}  // namespace
}  // namespace adverb::test
