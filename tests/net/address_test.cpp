#include "support/connection.hpp"

namespace adverb::test {
namespace {

TEST_CASE("an address is taken apart, and put together again") {
  struct example {
    std::string_view text;
    std::optional<transport> way;
    std::string_view host;
    std::uint16_t port;
  };
  for (const example& each :
       {example{"rdma://192.0.2.1:7471", transport::rdma, "192.0.2.1", 7471},
        example{"node:7471", std::nullopt, "node", 7471},
        example{"shm://my-service_1.0", transport::shm, "my-service_1.0", 0},
        example{"tcp://0.0.0.0:0", transport::tcp, "0.0.0.0", 0},
        example{"tcp://[::1]:65535", transport::tcp, "::1", 65535},
        example{"rdma://[fe80::1%lo]:1", transport::rdma, "fe80::1%lo", 1},
        example{"tcp://node-7.rack_2.example.:80", transport::tcp, "node-7.rack_2.example.", 80}}) {
    CAPTURE(each.text);
    const address parsed = must(address::parse(each.text));
    CHECK(parsed.transport() == each.way);
    CHECK(parsed.host() == each.host);
    CHECK(parsed.port() == each.port);
    CHECK(parsed.to_string() == each.text);
  }
}

TEST_CASE("the scheme's case, spaces around an address and a slash after it make no difference") {
  for (const auto& [typed, meant] : {std::pair{"TCP://Node:80", "tcp://Node:80"},
                                     {" \tRdma://[::1]:80/\r\n", "rdma://[::1]:80"},
                                     {"SHM://Name/ ", "shm://Name"},
                                     {" 192.0.2.1:80/", "192.0.2.1:80"}}) {
    CHECK(must(address::parse(typed)).to_string() == meant);
  }
}

TEST_CASE("fmt prints addresses and the enumerations, with a width if asked") {
  CHECK(fmt::format("{:>8}|", must(address::parse("node:1"))) == "  node:1|");
  CHECK(fmt::format("{} {}", transport::shm, backend_kind::epoll) == "shm epoll");
  CHECK(fmt::format("{}", device_kind::iwarp) == to_string(device_kind::iwarp));
  CHECK(fmt::format("{}", opcode::send) == to_string(opcode::send));
  CHECK(fmt::format("{}", completion_status::success) == to_string(completion_status::success));
}

TEST_CASE("a malformed address is refused with its fault and the right form") {
  using namespace std::string_view_literals;
  const std::vector<std::pair<std::string_view, std::string_view>> faults{
      {"", "no port"},
      {"localhost", "no port"},
      {"shm://", "1 to 64"},
      {"shm:///", "1 to 64"},
      {"tcp:// 127.0.0.1:80", "neither a name"},
      {"tcp://[ ::1]:80", "no IPv6 address"},
      {"shm://a/b", "1 to 64"},
      {"shm://name:80", "1 to 64"},
      {"udp://localhost:80", "unknown scheme"},
      {"://localhost:80", "unknown scheme"},
      {"tcp://", "no port"},
      {"tcp://localhost", "no port"},
      {"tcp://[::1]", "no port"},
      {"tcp://localhost:", "0 to 65535"},
      {"tcp://localhost:65536", "0 to 65535"},
      {"tcp://localhost:-1", "0 to 65535"},
      {"tcp://localhost:http", "0 to 65535"},
      {"tcp://localhost:80/path", "0 to 65535"},
      {"tcp://:80", "no host"},
      {"tcp://::1:80", "brackets"},
      {"tcp://[::1:80", "brackets"},
      {"tcp://[]:80", "no IPv6 address"},
      {"tcp://[127.0.0.1]:80", "no IPv6 address"},
      {"tcp://[::1\0]:80"sv, "no IPv6 address"},
      {"tcp://127.1:80", "neither a name"},
      {"tcp://256.0.0.1:80", "neither a name"},
      {"tcp://user@host:80", "neither a name"},
      {"tcp://local host:80", "neither a name"},
      {"tcp://local\0host:80"sv, "neither a name"}};
  for (const auto& [text, fault] : faults) {
    const error failure = error_of(address::parse(text), errc::invalid_address);
    check_mentions(failure, fault);
    check_mentions(failure, "rdma://HOST:PORT");
  }
  const std::string endless = "tcp://" + std::string(100'000, 'a') + ":80";
  CHECK(error_of(address::parse(endless), errc::invalid_address).message().size() < 200);
}

TASK_TEST_CASE("connect and listen refuse an address that they can't use") {
  must_fail(co_await connect("nonsense"), errc::invalid_address);
  must_fail(co_await prepare_connection("nonsense"), errc::invalid_address);
  must_fail(co_await listen("nonsense"), errc::invalid_address);
  must_fail(co_await connect("tcp://127.0.0.1:0"), errc::invalid_address);
}

TASK_TEST_CASE("rdma:// refuses loopback, and does not fall back to TCP") {
  const listener tcp = must(co_await listen("tcp://127.0.0.1:0"));
  const std::string same_port = "rdma" + tcp.local_address().substr(3);
  check_mentions(error_of(co_await connect(same_port), errc::no_device), "loopback");
  must_fail(co_await listen("rdma://127.0.0.1:0"), errc::invalid_address);
  must_fail(co_await listen("rdma://[::1]:0"), errc::invalid_address);
  must_fail(co_await listen("rdma://[::ffff:127.0.0.1]:0"), errc::invalid_address);
  must_fail(co_await listen("rdma://localhost:0"), errc::invalid_address);
}

TASK_TEST_CASE("a name is looked up, for listening and for connecting") {
  listener server = must(co_await listen("tcp://localhost:0"));
  const address bound = must(address::parse(server.local_address()));
  CHECK(must(socket_address::parse(bound.host())).is_loopback());
  const std::string by_name = fmt::format("tcp://localhost:{}", bound.port());
  auto [client, accepted] = co_await when_all(connect(by_name), server.accept());
  connection link{must(std::move(client)), must(std::move(accepted)), 8};
  CHECK(link.client.peer_address() == server.local_address());
  co_await check_alive(link);
}

TASK_TEST_CASE("a connection comes from the source address that it is given") {
  listener server = must(co_await listen("tcp://127.0.0.1:0"));
  queue_pair_options options{.source = must(socket_address::parse("127.0.0.2"))};
  const connection link = co_await connected_to(server, 8, options);
  CHECK(link.server.peer_address().starts_with("tcp://127.0.0.2:"));
  options.source = must(socket_address::parse("::1"));
  must_fail(co_await connect(server.local_address(), options), errc::invalid_address);
}

}  // namespace
}  // namespace adverb::test
