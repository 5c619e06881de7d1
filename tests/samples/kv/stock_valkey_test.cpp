// adverb-kv with Valkey's own programs, which `./dev test-valkey` builds and puts on the path.

#include <csignal>
#include <filesystem>

#include "../secret_file.hpp"
#include "support/process.hpp"

namespace adverb::test {
namespace {

/// Runs `script`, in which `cli` and `bench` reach port 6379 of the Soft-RoCE device.
task<> run_with_valkey(std::string_view script) {
  restart_watchdog();
  process shell{"bash", fmt::format(R"sh(set -euxo pipefail
    cd "$(mktemp -d)"
    PATH=$PATH:{}
    cli() {{ valkey-cli --rdma -h 10.77.0.1 --no-auth-warning "$@"; }}
    bench() {{ valkey-benchmark --rdma -h 10.77.0.1 -q "$@"; }}
    {})sh",
                                    ADVERB_BIN_DIR, script)};
  const int status = co_await shell.finish();
  CHECK_MESSAGE(status == 0, shell.output(), shell.errors());
}

task<running_server> start_store(std::string_view options) {
  return await_listening(
      process{fmt::format("adverb-kv serve 127.0.0.1:0 --resp-rdma 10.77.0.1:6379 {}", options)});
}

std::ptrdiff_t descriptors_of(const process& program) {
  return std::distance(
      std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", program.id())}, {});
}

CONFORMANCE_CASE("valkey-cli logs in, and its values cross the ends of both windows") {
  const secret_file secret{"sesame"};
  const std::string options = secret.option();
  running_server server = co_await start_store(options);
  co_await run_with_valkey(R"(
    [[ $(cli get k) == NOAUTH* ]]
    head -c 1M /dev/urandom >value
    [[ $(cli -a sesame -x set k <value) == OK ]]
    cli -a sesame -r 3 --raw get k >copies
    for i in 1 2 3; do cat value; echo; done | cmp - copies
    [[ $(cli -a sesame mset a 1 b 2) == OK && $(cli -a sesame incr b) == 3 ]]
    [[ $(cli -a sesame del a b c) == 2 ]]
  )");
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("valkey-benchmark runs with many clients, deep pipelines and large values") {
  running_server server = co_await start_store("--cores 2");
  co_await run_with_valkey(R"(
    bench -t ping,set,get,mset -n 2000
    bench -t incr -c 10 -P 2000 -n 100000
    (($(cli get 'counter:__rand_int__') >= 100000))
    bench -t set,get -c 4 -d 300000 -n 60
    (($(cli --raw get 'key:__rand_int__' | wc -c) == 300001))
  )");
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("a valkey-benchmark that is paused holds up no other, and killed leaves nothing") {
  running_server server = co_await start_store("");
  co_await run_with_valkey("head -c 200000 /dev/zero | cli -x set 'key:__rand_int__'");
  const std::ptrdiff_t before = descriptors_of(server.program);
  process load{"valkey-benchmark --rdma -h 10.77.0.1 -t get -c 8 -P 16 -n 100000"};
  co_await eventually([&] { return load.output().find("rps=") != std::string::npos; });
  load.signal(SIGSTOP);
  co_await run_with_valkey("sleep 4; [[ $(cli ping) == PONG ]]");
  CHECK(descriptors_of(server.program) > before);
  load.signal(SIGKILL);
  co_await eventually([&] { return descriptors_of(server.program) <= before; });
  co_await run_with_valkey("[[ $(cli dbsize) == 1 ]]");
  co_await stop_server(server);
}

CONFORMANCE_CASE("adverb-kv sets, gets and deletes on a valkey-server") {
  process server{
      "valkey-server --port 0 --rdma-bind 10.77.0.1 --rdma-port 6379 --rdma-rx-size 65536 "
      "--requirepass sesame --dir /run"};
  co_await eventually([&] { return server.output().find("Ready to accept") != std::string::npos; });
  co_await run_with_valkey(R"(
    echo sesame >secret
    kv() { adverb-kv "$1" valkey-rdma://10.77.0.1:6379 --secret-file secret "${@:2}"; }
    [[ $(adverb-kv get valkey-rdma://10.77.0.1:6379 k 2>&1) == *NOAUTH* ]]
    head -c 1M /dev/urandom >value
    kv set k <value
    cli -a sesame --raw get k | cmp - <(cat value; echo)
    cli -a sesame -x append k <value
    kv get k | cmp - <(cat value value; echo)
    [[ $(kv del k) == deleted && $(kv del k) == 'there was no such key' ]]
    [[ $(kv get k 2>&1) == *'no key'* ]]
    cli -a sesame lpush list a
    [[ $(kv get list 2>&1) == *WRONGTYPE* ]]
  )");
}

}  // namespace
}  // namespace adverb::test
