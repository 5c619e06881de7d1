#include <sys/mman.h>
#include <unistd.h>

#include "samples/kv/resp_store.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view denied = "permission denied";

/// Gives the option that names it.
class secret_file {
 public:
  explicit secret_file(std::string_view text) {
    REQUIRE(::write(file_.get(), text.data(), text.size()) == std::ssize(text));
  }
  [[nodiscard]] std::string option() const {
    return fmt::format("--secret-file /proc/{}/fd/{}", ::getpid(), file_.get());
  }

 private:
  file_descriptor file_{::memfd_create("secret", MFD_CLOEXEC)};
};

/// `client` has {} for the address and for the option.
task<> check_guarded(std::string_view server_program, std::string_view server_options,
                     std::string_view client) {
  CAPTURE(server_program);
  const secret_file right{"open-sesame\n"};
  const secret_file wrong{"open-barley\n"};
  running_server server =
      co_await start_server(server_program, fmt::format("{} {}", server_options, right.option()));
  for (const std::string& option : {std::string{}, wrong.option()}) {
    process stranger{fmt::format(fmt::runtime(client), server.address, option)};
    co_await check_fails(stranger, 1, std::string{denied});
  }
  co_await eventually([&] { return std::ranges::count(server.program.errors(), '\n') >= 2; });
  process member{fmt::format(fmt::runtime(client), server.address, right.option())};
  co_await check_succeeds(member);
  CHECK(std::ranges::count(server.program.errors(), '\n') == 2);
}

CONFORMANCE_CASE("each sample with a channel serves only a client that has its secret") {
  constexpr std::string_view echo = "adverb-echo send {} --count 2 --timeout 120 {}";
  co_await check_guarded("adverb-echo", "", echo);
  co_await check_guarded("adverb-kv", "--memory 8MiB", "adverb-kv set {} key value {}");
  if (in_vm()) co_return;  // Each client takes seconds there.
  for (const char* host : {"adverb-embed-epoll", "adverb-embed-libuv", "adverb-embed-asio"}) {
    co_await check_guarded(host, "", echo);
  }
  co_await check_guarded("adverb-kv", "", "adverb-kv del {} key {}");
  co_await check_guarded("adverb-kv", "", "adverb-kv bench {} --keys 9 --seconds 0.01 {}");
  co_await check_guarded("adverb-rendezvous", "--count 1",
                         "adverb-rendezvous receive {} --count 1 {}");
  co_await check_guarded("adverb-perf", "--wait sleep",
                         "adverb-perf run {} --test stream_rate --size 64 --seconds 0.01 {}");
  co_await check_guarded("adverb-perf", "--wait sleep",
                         "adverb-perf run {} --test read_lat --size 64 --seconds 0.01 {}");
}

TASK_TEST_CASE("a secret's file that is missing or empty is a bad argument") {
  const secret_file empty{""};
  process blank{"adverb-echo serve tcp://127.0.0.1:0 " + empty.option()};
  co_await check_fails(blank, 2, "it is empty");
  process missing{"adverb-kv serve tcp://127.0.0.1:0 --secret-file /no/such/file"};
  co_await check_fails(missing, 2, "/no/such/file");
}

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
