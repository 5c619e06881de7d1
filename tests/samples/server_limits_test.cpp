#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

task<result<queue_pair>> greet(const running_server& server, std::string_view greeting) {
  return connect(server.address, usual_options(), std::as_bytes(std::span{greeting}));
}

task<> check_rejected(const running_server& server, std::string_view greeting,
                      std::string_view reason) {
  const error failure = error_of(co_await greet(server, greeting), errc::rejected);
  const std::vector<std::byte> data = attached<rejection>(failure).private_data;
  const std::string text{reinterpret_cast<const char*>(data.data()), data.size()};
  CHECK_MESSAGE(text.find(reason) != std::string::npos, std::string{greeting}, " got: ", text);
}

/// Fills the server with `limit` clients, and checks that only a departure makes room.
task<> check_limit(std::string_view greeting, std::size_t limit, std::string_view reason) {
  running_server server = co_await start_server("adverb-echo");
  std::vector<queue_pair> clients;
  while (clients.size() < limit) clients.push_back(must(co_await greet(server, greeting)));
  co_await check_rejected(server, greeting, reason);

  clients.pop_back();
  result<queue_pair> next = co_await greet(server, greeting);
  while (next == errc::rejected) next = co_await greet(server, greeting);
  CHECK(next.has_value());
  co_await stop_server(server);
}

TASK_TEST_CASE("adverb-echo's server rejects a bad greeting with the reason") {
  running_server server = co_await start_server("adverb-echo");
  for (const char* foreign :
       {"", "hello", "echo ", "echo -1", "echo 1x", "echo 99999999999999999999"}) {
    co_await check_rejected(server, foreign, "not a client of adverb-echo");
  }
  co_await check_rejected(server, "echo 67108865", "at most 67108864 bytes");
  co_await check_rejected(server, "echo 18446744073709551615", "at most 67108864 bytes");

  process stranger{"adverb-operations run " + server.address};
  co_await check_fails(stranger, 1, "not a client of adverb-echo");
  co_await stop_server(server);
}

TASK_TEST_CASE("adverb-echo's server drops a client that sends more than it said, and no other") {
  running_server server = co_await start_server("adverb-echo");
  queue_pair liar = must(co_await greet(server, "echo 8"));
  const region message = must(liar.domain().allocate(9));
  const outcome sent = co_await liar.send(message);
  CHECK_FALSE(sent.has_value());

  process honest{"adverb-echo send " + server.address};
  co_await check_succeeds(honest, "verified");
  co_await stop_server(server);
  CHECK(server.program.errors().starts_with("client " + liar.local_address()));
}

TASK_TEST_CASE("adverb-echo's server bounds its memory") {
  co_await check_limit("echo 67108864", 8, "other clients hold the server's memory");
}

TASK_TEST_CASE("adverb-echo's server bounds the number of its clients") {
  co_await check_limit("echo 0", 256, "the server has 256 clients");
}

}  // namespace
}  // namespace adverb::test
