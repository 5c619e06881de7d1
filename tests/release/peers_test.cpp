#include <fmt/format.h>

#include <filesystem>

#include "support/process.hpp"

namespace adverb::test {
namespace {

/// One server and its clients, of which one side is the release's.
struct pairing {
  task<running_server> serve(std::string_view program, std::string_view options = "") const {
    return await_listening(
        process{fmt::format("{}{} serve {} {}", server_folder, program, address, options)});
  }

  process client(std::string_view command, const running_server& server, std::string_view rest,
                 std::string_view input = "") const {
    return process{fmt::format("{}{} {} {}", client_folder, command, server.address, rest), input};
  }

  std::string_view server_folder;
  std::string_view client_folder;
  std::string address;
  std::string expected_transport;
};

/// Runs `check` in both directions, at the address under test and at the same without its scheme.
task<> in_each_pairing(task<> (*check)(const pairing&)) {
  constexpr std::string_view released = ADVERB_RELEASED_BIN_DIR "/";
  constexpr std::string_view today;
  if (!std::filesystem::exists(released)) {
    co_return skip("this checkout's history does not have the release");
  }
  for (const auto& [server, client] : {std::pair{released, today}, std::pair{today, released}}) {
    const std::string address = address_under_test();
    const std::string scheme = address.substr(0, address.find("://"));
    std::vector<pairing> pairings{{server, client, address, scheme}};
    if (scheme != "shm") {
      pairings.push_back(
          {server, client, address.substr(scheme.size() + 3), scheme == "tcp" ? "shm" : scheme});
    }
    for (const pairing& each : pairings) {
      INFO("the release's ", each.server_folder == released ? "server" : "client", " at ",
           each.address);
      co_await check(each);
    }
  }
}

task<> check_echo(const pairing& ends) {
  running_server server = co_await ends.serve("adverb-echo");
  for (const char* load : {"--count 40 --size 64", "--count 2 --size 1000003"}) {
    process client = ends.client("adverb-echo send", server, fmt::format("{} --timeout 120", load));
    co_await check_succeeds(client, "bytes echoed and verified");
    co_await check_succeeds(client, "transport " + ends.expected_transport);
  }
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

task<> check_operations(const pairing& ends) {
  running_server server = co_await ends.serve("adverb-operations");
  process client = ends.client("adverb-operations run", server, "--count 70");
  for (const char* name : {"SEND + RECV round trip", "READ", "WRITE", "WRITE, prepared"}) {
    co_await check_succeeds(client, fmt::format("\n{:<24}verified", name));
  }
  co_await stop_server(server);
}

task<> check_store(const pairing& ends) {
  running_server server = co_await ends.serve("adverb-kv", "--cores 2 --memory 8MiB");
  const std::string value = std::string(200'000, '\0') + '\xff';
  process set = ends.client("adverb-kv set", server, "key", value);
  co_await check_succeeds(set);
  process get = ends.client("adverb-kv get", server, "key");
  co_await check_succeeds(get);
  CHECK((get.output() == value + '\n'));
  process del = ends.client("adverb-kv del", server, "key");
  co_await check_succeeds(del, "deleted");
  co_await stop_server(server);
}

task<> check_perf(const pairing& ends) {
  running_server server = co_await ends.serve("adverb-perf", "--wait sleep");
  for (const char* test : {"channel_rate", "rpc_lat", "send_rate", "read_lat"}) {
    process client = ends.client(
        "adverb-perf run", server,
        fmt::format("--test {} --size 200000 --depth 3 --seconds 0.01 --wait sleep", test));
    co_await check_succeeds(client, test);
    if (in_vm()) break;  // Each client takes seconds there.
  }
  co_await stop_server(server);
}

task<> check_rendezvous(const pairing& ends) {
  constexpr std::string_view tensors = "--count 2 --size 1M";
  running_server server = co_await ends.serve("adverb-rendezvous", tensors);
  process consumer = ends.client("adverb-rendezvous receive", server, tensors);
  co_await check_succeeds(consumer, "2 x 1048576 bytes received and verified");
  co_await check_succeeds(server.program, "provided 2");
}

/// Only today's end can have a secret.
task<> check_secret(const pairing& ends) {
  constexpr std::string_view secret = "--secret-file /proc/sys/kernel/ostype";
  const bool at_server = ends.server_folder.empty();
  running_server server = co_await ends.serve("adverb-echo", at_server ? secret : "");
  process client = ends.client("adverb-echo send", server,
                               fmt::format("--timeout 120 {}", at_server ? "" : secret));
  co_await check_fails(client, 1, at_server ? "" : "permission denied");
  CHECK(client.output() == "");
  co_await stop_server(server);
  CHECK((!at_server || server.program.errors().find("permission denied") != std::string::npos));
}

CONFORMANCE_CASE("an end with a secret does not talk to the release's") {
  return in_each_pairing(check_secret);
}

TASK_TEST_CASE("the release's server takes a reconnecting client's calls, and no stream") {
  if (!std::filesystem::exists(ADVERB_RELEASED_BIN_DIR)) {
    co_return skip("this checkout's history does not have the release");
  }
  running_server server = co_await await_listening(
      process{ADVERB_RELEASED_BIN_DIR "/adverb-kv serve tcp://127.0.0.1:0 --memory 8MiB"});
  reconnecting_client client{server.address};
  attached<handler_error>(error_of(co_await client.call("absent"), errc::unsupported));
  attached<not_executed>(error_of(co_await client.open_stream("absent"), errc::unsupported));
  co_await stop_server(server);
}

CONFORMANCE_CASE("adverb-echo talks to the release's") { return in_each_pairing(check_echo); }
CONFORMANCE_CASE("adverb-kv talks to the release's") { return in_each_pairing(check_store); }
CONFORMANCE_CASE("adverb-perf talks to the release's") { return in_each_pairing(check_perf); }

CONFORMANCE_CASE("adverb-operations talks to the release's") {
  return in_each_pairing(check_operations);
}

CONFORMANCE_CASE("adverb-rendezvous talks to the release's") {
  return in_each_pairing(check_rendezvous);
}

}  // namespace
}  // namespace adverb::test
