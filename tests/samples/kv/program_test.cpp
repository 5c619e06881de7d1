#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("adverb-kv's commands set, get, delete and measure") {
  running_server server = co_await start_server("adverb-kv", "--cores 2 --memory 8MiB");
  const auto command = [&](std::string_view verb, std::string_view rest,
                           std::string_view input = "") {
    return process{fmt::format("adverb-kv {} {} {}", verb, server.address, rest), input};
  };
  process set = command("set", "colour blue");
  co_await check_succeeds(set);
  process too_large = command("set", "colour", std::string(mib + 1, 'x'));
  co_await check_fails(too_large, 1, "a value may have 1048576 bytes");
  process get = command("get", "colour");
  co_await check_succeeds(get);
  CHECK(get.output() == "blue\n");

  const std::string binary = std::string(mib - 1, '\0') + '\xff';
  process piped = command("set", "blob", binary);
  co_await check_succeeds(piped);
  process blob = command("get", "blob");
  co_await check_succeeds(blob);
  CHECK((blob.output() == binary + '\n'));

  process del = command("del", "colour");
  co_await check_succeeds(del, "deleted");
  process missing = command("get", "colour");
  co_await check_fails(missing, 1, "no key");
  CHECK(missing.output() == "");

  process bench = command("bench", "--keys 200 --seconds 0.05");
  co_await check_succeeds(bench, "READs for each GET; 0 retries; 0 went by RPC");
  co_await stop_server(server);
}

CONFORMANCE_CASE("input that can't be read, or output that can't be written, fails adverb-kv") {
  running_server server = co_await start_server("adverb-kv", "--memory 1mb");
  const auto shell = [&](std::string_view verb, std::string_view rest) {
    return process{
        "sh", fmt::format("{}/adverb-kv {} {} key {}", ADVERB_BIN_DIR, verb, server.address, rest)};
  };
  process set = shell("set", "precious");
  co_await check_succeeds(set);
  process folder = shell("set", "< /");
  co_await check_fails(folder, 1, "read standard input: Is a directory");
  process no_input = shell("set", "<&-");
  co_await check_fails(no_input, 1, "read standard input: Bad file descriptor");
  process full = shell("get", "> /dev/full");
  co_await check_fails(full, 1, "write standard output: No space left on device");
  process no_output = shell("get", ">&-");
  co_await check_fails(no_output, 1, "write standard output: Bad file descriptor");
  process get = shell("get", "");
  co_await check_succeeds(get, "precious\n");
}

TASK_TEST_CASE("adverb-kv refuses memory that leaves a core too little") {
  process server{"adverb-kv serve 127.0.0.1:0 --cores 2 --memory 100k"};
  co_await check_fails(server, 1, "from 64 KiB");
}

}  // namespace
}  // namespace adverb::test
