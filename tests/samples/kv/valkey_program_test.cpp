// `adverb-kv --resp-rdma` and valkey-rdma://, in the VM.

#include <csignal>

#include "../secret_file.hpp"
#include "resp_store.hpp"
#include "valkey_peers.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("adverb-kv's commands reach its own Valkey port, which shares the store") {
  const secret_file secret{"sesame\n"};
  const std::string with_secret = secret.option();
  resp_store ours = co_await resp_store::start("--resp-rdma 0.0.0.0:6379 " + with_secret);
  CHECK(ours.server.program.output().ends_with("resp on rdma://0.0.0.0:6379\n"));
  const auto command = [&](std::string_view verb, std::string_view rest,
                           std::string_view input = "") {
    return process{fmt::format("adverb-kv {} valkey-rdma://10.77.0.1:6379 {}", verb, rest), input};
  };
  process anonymous = command("set", "colour red");
  co_await check_fails(anonymous, 1, "NOAUTH");
  const std::string binary = std::string(mib - 1, '\0') + '\xff';
  process set = command("set", "blob " + with_secret, binary);
  co_await check_succeeds(set);
  process too_large = command("set", "blob " + with_secret, binary + 'x');
  co_await check_fails(too_large, 1, "a value may have 1048576 bytes");
  process get = command("get", "blob " + with_secret);
  co_await check_succeeds(get);
  CHECK((get.output() == binary + '\n'));
  const std::string by_tcp = co_await replies_to(ours.port, "AUTH sesame\r\nDBSIZE\r\nQUIT\r\n");
  CHECK(by_tcp == "+OK\r\n:1\r\n+OK\r\n");
  process del = command("del", "blob " + with_secret);
  co_await check_succeeds(del, "deleted");
  process missing = command("get", "blob " + with_secret);
  co_await check_fails(missing, 1, "no key");
  co_await stop_server(ours.server);
}

CONFORMANCE_CASE("a device without immediate data is refused at either end") {
  process server{"adverb-kv serve 127.0.0.1:0 --resp-rdma 10.78.0.1:0"};
  co_await check_fails(server, 1, "on siw0: unsupported: it needs WRITE with immediate data");
  CHECK(server.output() == "");
  process client{"adverb-kv get valkey-rdma://10.78.0.1:6379 key"};
  co_await check_fails(client, 1, "immediate data");
}

}  // namespace
}  // namespace adverb::test
