#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("adverb-operations verifies each operation, for two clients at once") {
  running_server server = co_await start_server("adverb-operations");
  // More rounds than the window has slots.
  const std::string command = fmt::format("adverb-operations run {} --count 70", server.address);
  std::array clients{process{command}, process{command}};
  for (process& client : clients) {
    for (const char* name : {"SEND + RECV round trip", "READ", "WRITE", "WRITE, prepared"}) {
      co_await check_succeeds(client, fmt::format("\n{:<24}verified", name));
    }
  }
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("adverb-operations catches a READ that brings the wrong bytes") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  process client{fmt::format("adverb-operations run {} --count 1", server.local_address())};
  connection_request request = must(co_await server.next_request());
  queue_pair qp = must(request.prepare());
  const region zeros = must(qp.domain().allocate(4 * kib, access::remote_read));
  const region message = must(qp.domain().allocate(64));
  receive_request receive = qp.prepare_recv(message);
  must(receive.post());
  const auto welcome = must(qp.describe(zeros)).encode();
  must(co_await qp.establish(welcome));

  must(co_await receive.completion());
  send_request reply = qp.prepare_send(message);
  must(reply.post());
  co_await check_fails(client, 1, "READ: verify: protocol violation: byte 0 is 0x00");
}

}  // namespace
}  // namespace adverb::test
