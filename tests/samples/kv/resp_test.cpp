#include <random>

#include "resp_store.hpp"

namespace adverb::test {
namespace {

std::string random_script(std::uint32_t seed) {
  const std::vector<std::string> names{"PING", "ECHO", "GET",  "SET",  "SET",    "DEL",   "EXISTS",
                                       "MGET", "MSET", "INCR", "INCR", "DBSIZE", "NOSUCH"};
  const std::vector<std::string> plain{"a",
                                       "b",
                                       "c",
                                       "k1",
                                       "k2",
                                       "0",
                                       "41",
                                       "-1",
                                       "-0",
                                       "007",
                                       "+5",
                                       "1.5",
                                       "9223372036854775806",
                                       "-9223372036854775808",
                                       "99999999999999999999"};
  const std::vector<std::string> awkward{"", " 1", "x\r\ny", "\xff\x01", std::string(20'000, 'v')};
  const std::vector<std::string> quoted{R"("two words")", R"('it\'s')", R"("\x41\n\q")", R"("")",
                                        R"(a"b c")"};
  std::minstd_rand random{seed};
  const auto pick = [&random](const std::vector<std::string>& from) {
    return from[random() % from.size()];
  };
  std::string script;
  for (int i = 0; i < 3000; ++i) {
    const bool is_inline = random() % 3 == 0;
    std::vector<std::string> words{pick(names)};
    const bool stores_keys = words[0].ends_with("SET") || words[0] == "INCR";
    for (char& letter : words[0])
      letter = static_cast<char>(letter | (random() % 2 == 0 ? 0x20 : 0));
    for (std::size_t count = std::array{0U, 1U, 1U, 1U, 2U, 2U, 2U, 3U, 4U}[random() % 9];
         count > 0; --count) {
      const std::vector<std::string>& unusual = is_inline ? quoted : awkward;
      words.push_back(pick(random() % 5 != 0 ? plain : unusual));
      // Redis takes longer keys than we do.
      if (stores_keys && words.size() % 2 == 0)
        words.back().resize(std::min(words.back().size(), kib));
    }
    script += is_inline
                  ? fmt::format("{}{}", fmt::join(words, "  "), i % 2 == 0 ? "\r\n" : "\n\r\n")
                  : as_array(words);
  }
  return script + "QUIT\r\n";
}

TASK_TEST_CASE("the replies to seeded scripts are those of redis-server") {
  const resp_store ours = co_await resp_store::start("--cores 3");
  const std::uint16_t port = must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))))
                                 .local_address()
                                 .port();
  const process redis{"redis-server -", fmt::format("bind 127.0.0.1\nport {}\nsave \"\"\n", port)};
  std::vector<std::string> scripts{"*1\r\n$x\r\n", "*x\r\n",       "*1\r\n$-1\r\n",
                                   "get \"a\r\n",  "get 'a'b\r\n", "*0\r\n*-1\r\nquit now\r\n"};
  for (std::uint32_t seed = 1; seed <= scaled(3, 300); ++seed)
    scripts.push_back(random_script(seed));
  for (std::size_t i = 0; i < scripts.size(); ++i) {
    const std::string expected = co_await replies_to(port, scripts[i]);
    const std::string actual =
        co_await replies_to(ours.port, scripts[i], i % 2 == 0 || i < 6 ? SIZE_MAX : 200);
    const auto at =
        static_cast<std::size_t>(std::ranges::mismatch(actual, expected).in1 - actual.begin());
    CAPTURE(i);
    CHECK(expected.size() > 0);
    CHECK(actual.substr(at - std::min(at, 40UL), 100) ==
          expected.substr(at - std::min(at, 40UL), 100));
  }
}

TASK_TEST_CASE(
    "what is too large, or finds the store full, gets an error, and the connection lives") {
  const resp_store ours = co_await resp_store::start("--memory 2MiB");
  const std::string largest(mib, 'v');
  std::string script = as_array({"set", "a", largest}) + as_array({"set", "b", largest});
  script += as_array({"mset", "c", "1", "a", largest + "v"}) +
            as_array({"set", std::string(1025, 'k'), "1"});
  script += "exists a b c\r\nconfig get save\r\nquit\r\n";
  const std::string replies = co_await replies_to(ours.port, script);
  CHECK(replies ==
        "+OK\r\n-OOM out of resources: the store is full; delete keys, or serve with more "
        "--memory\r\n"
        "-ERR too large: a value may have 1048576 bytes\r\n-ERR too large: a key may have 1024 "
        "bytes\r\n:1\r\n"
        "-ERR unknown command 'config', with args beginning with: 'get' 'save' \r\n+OK\r\n");
  const std::string refusal = co_await replies_to(ours.port, "*1\r\n$99999999999\r\n");
  CHECK(refusal == "-ERR Protocol error: invalid bulk length\r\n");
}

TASK_TEST_CASE("a client that writes a long pipeline before it reads gets every reply") {
  const resp_store ours = co_await resp_store::start("");
  const std::string echo = as_array({"echo", std::string(10'000, 'e')});
  std::string script;
  for (int i = 0; i < 3000; ++i) script += echo;
  const std::string replies = co_await replies_to(ours.port, script + "quit\r\n");
  CHECK(replies.size() == (3000 * 10'010) + 5);
}

TASK_TEST_CASE("commands of many keys and large values are answered in order, on any cores") {
  for (const std::string_view options : {"--cores 1", "--cores 3"}) {
    const resp_store ours = co_await resp_store::start(options);
    std::vector<std::string> words{"mset"};
    std::vector<std::string> keys{"mget"};
    std::string values;
    std::string gets;
    for (std::size_t i = 0; i < 1000; ++i) {
      const std::string value(i % 97 == 0 ? i * kib : i, static_cast<char>('a' + (i % 26)));
      keys.push_back(std::to_string(i));
      words.insert(words.end(), {keys.back(), value});
      values += fmt::format("${}\r\n{}\r\n", value.size(), value);
      gets += as_array({"get", keys.back()});
    }
    std::string script = as_array(words) + as_array(keys) + gets;
    keys.front() = "del";
    script += fmt::format("{}\r\ndbsize\r\nquit\r\n", fmt::join(keys, " "));
    const std::string replies = co_await replies_to(ours.port, script);
    CHECK((replies == fmt::format("+OK\r\n*1000\r\n{0}{0}:1000\r\n:0\r\n+OK\r\n", values)));
  }
}

TASK_TEST_CASE("an HTTP request ends the connection, and its body is not run") {
  const resp_store ours = co_await resp_store::start("");
  for (const std::string_view head :
       {"POST / HTTP/1.1\r\nHost: a", "post /", "GET /\r\nHOST: a", "host:a", "PUT / HTTP/1.0"}) {
    const std::string replies =
        co_await replies_to(ours.port, fmt::format("{}\r\n\r\nSET k 1\r\nQUIT\r\n", head));
    CHECK(replies.find("+OK") == std::string::npos);
  }
  const std::string replies =
      co_await replies_to(ours.port, "exists k\r\nset post HTTP/1.1\r\nquit\r\n");
  CHECK(replies == ":0\r\n+OK\r\n+OK\r\n");
  CHECK(ours.server.program.errors() == "closing connections that send HTTP to the Redis port\n");
}

TASK_TEST_CASE("redis-cli and redis-benchmark work, on the data that adverb-kv's client sees") {
  resp_store ours = co_await resp_store::start("--cores 2");
  process benchmark{
      fmt::format("redis-benchmark -h 127.0.0.1 -p {} -t set,get,incr -n 2000 -q", ours.port)};
  const int status = co_await benchmark.finish();
  CHECK(status == 0);
  process counter{fmt::format("adverb-kv get {} counter:__rand_int__", ours.server.address)};
  co_await check_succeeds(counter, "2000\n");
  process set{fmt::format("adverb-kv set {} colour blue", ours.server.address)};
  co_await check_succeeds(set);
  process cli{fmt::format("redis-cli -h 127.0.0.1 -p {} get colour", ours.port)};
  co_await check_succeeds(cli, "blue");
  co_await stop_server(ours.server);
}

}  // namespace
}  // namespace adverb::test
