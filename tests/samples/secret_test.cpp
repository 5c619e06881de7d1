#include "secret_file.hpp"

namespace adverb::test {
namespace {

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
    co_await check_fails(stranger, 1, "permission denied");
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
  co_await check_guarded("adverb-transfer", "", "adverb-transfer pull {} --seconds 0.01 {}");
  co_await check_guarded("adverb-perf", "--wait sleep",
                         "adverb-perf run {} --test pages_rate --size 64 --seconds 0.01 {}");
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

}  // namespace
}  // namespace adverb::test
