#include "resp_store.hpp"
#include "samples/secret_file.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("the Redis port demands the secret through AUTH") {
  const secret_file secret{"open-sesame\n"};
  resp_store store = co_await resp_store::start(secret.option());
  const std::string refusal = "-NOAUTH Authentication required.\r\n";
  const std::string wrong = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";
  const std::string replies = co_await replies_to(
      store.port,
      "set k stolen\nget k\nping\ndbsize\nauth open\nauth \"\"\nauth root open-sesame\nmget k\n"
      "auth default open-sesame\nget k\nset k mine\nquit\n");
  CHECK(replies == refusal + refusal + refusal + refusal + wrong + wrong + wrong + refusal +
                       "+OK\r\n$-1\r\n+OK\r\n+OK\r\n");
  CHECK(std::ranges::count(store.server.program.errors(), '\n') == 1);

  const std::string cli = fmt::format("redis-cli -h 127.0.0.1 -p {} --no-auth-warning", store.port);
  process member{cli + " -a open-sesame get k"};
  co_await check_succeeds(member, "mine");
  process stranger{cli + " get k"};
  co_await check_succeeds(stranger, "NOAUTH");
  process native{fmt::format("adverb-kv get {} k {}", store.server.address, secret.option())};
  co_await check_succeeds(native, "mine");

  // A large value may follow AUTH in the same write.
  const std::string set = as_array({"set", "k", std::string(100'000, 'x')});
  const std::string large = co_await replies_to(store.port, "auth open-sesame\n" + set + "quit\n");
  CHECK(large == "+OK\r\n+OK\r\n+OK\r\n");
  co_await stop_server(store.server);
}

TASK_TEST_CASE("a Redis client that has not logged in can send neither much nor for long") {
  const secret_file secret{"open-sesame"};
  resp_store store = co_await resp_store::start(secret.option());
  std::string script = "*2\r\n$4\r\nauth\r\n$60000000\r\n";
  script.resize(16 * kib, 'x');
  const std::string too_long = co_await replies_to(store.port, script);
  CHECK(too_long == "-ERR Protocol error: unauthenticated command is too long\r\n");

  script.clear();
  for (int i = 0; i < 64; ++i) script += i % 2 == 0 ? "auth guess\n" : "nonsense\n";
  const std::string replies = co_await replies_to(store.port, script);
  CHECK(std::ranges::count(replies, '\n') == 64);
  co_await stop_server(store.server);
}

}  // namespace
}  // namespace adverb::test
