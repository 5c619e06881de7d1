#include <sys/socket.h>

#include <filesystem>
#include <fstream>
#include <list>

#include "kv/resp_server.hpp"
#include "resp_store.hpp"
#include "support/resources.hpp"

namespace adverb::test {
namespace {

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string large_value() {
  std::string value(mib, 'v');
  return value;
}
std::string large_reply() { return fmt::format("${}\r\n{}\r\n", mib, large_value()); }

task<stream_socket> redis_client(std::uint16_t port) {
  const socket_address where = must(socket_address::parse("127.0.0.1", port));
  co_return must(co_await stream_socket::connect(where));
}

task<> check_reply(stream_socket& client, std::string request, std::string expected) {
  must(co_await client.write_all(std::as_bytes(std::span{request})));
  std::string reply(expected.size(), '\0');
  must(co_await client.read_exactly(std::as_writable_bytes(std::span{reply})));
  CHECK_MESSAGE((reply == expected), reply.substr(0, 100));
}

/// A new client's small and large commands are all answered.
task<> check_serves(std::uint16_t port) {
  stream_socket client = co_await redis_client(port);
  const std::string set = as_array({"set", "large", large_value()});
  co_await check_reply(client, "ping\r\n", "+PONG\r\n");
  co_await check_reply(client, set, "+OK\r\n");
  co_await check_reply(client, "get large\r\n", large_reply());
}

/// Clients that each send as much of `script` as the server takes, and never read.
task<> add_stalled(std::list<stream_socket>& crowd, std::uint16_t port, std::size_t count,
                   const std::string& script) {
  std::vector<task<result<void>>> writes;
  while (count-- > 0) {
    stream_socket client = co_await redis_client(port);
    crowd.push_back(std::move(client));
    writes.push_back(with_timeout(500ms, crowd.back().write_all(std::as_bytes(std::span{script}))));
  }
  co_await when_all(std::move(writes));
}

/// Serves Redis clients on two cores within `budget_bytes`, while `use(port)` runs.
template <class Use>
task<> with_budget(std::size_t budget_bytes, Use& use) {
  const protection_domain domain = must(protection_domain::create());
  kv::store data{domain, 16 * mib, {.count = 2, .reactor = {.wait = wait_policy::sleep}}};
  kv::resp_listeners listeners;
  listeners.tcp = must(socket_listener::listen(must(socket_address::parse("127.0.0.1"))));
  const std::uint16_t port = listeners.tcp->local_address().port();
  co_await when_any(kv::serve_resp(std::move(listeners), data, {.budget_bytes = budget_bytes}),
                    use(port));
}

/// A size from the status of the process, such as "VmHWM:", in bytes.
std::size_t memory_of(const process& program, std::string_view field) {
  std::ifstream status{fmt::format("/proc/{}/status", program.id())};
  std::string word;
  while (status >> word && word != field) {
  }
  status >> word;
  return std::stoul(word) * kib;
}

std::size_t lines_with(const std::string& log, std::string_view text) {
  std::size_t count = 0;
  for (auto at = log.find(text); at != std::string::npos; at = log.find(text, at + 1)) ++count;
  return count;
}

TASK_TEST_CASE("clients that stall keep the server within its budget, and others are served") {
  if (!memory_is_measurable) co_return skip("a sanitizer has memory of its own");
  resp_store ours = co_await resp_store::start("--cores 2 --memory 16MiB");
  co_await check_serves(ours.port);
  const std::size_t before = memory_of(ours.server.program, "VmHWM:");
  const std::string gets = repeated("get large\r\n", 2000);
  const std::string mget = "mget" + repeated(" large", 2000) + "\r\n";
  const std::string unfinished = "*2\r\n$4\r\necho\r\n$60000000\r\n" + std::string(50 * mib, 'e');
  std::list<stream_socket> crowd;
  co_await add_stalled(crowd, ours.port, 20, gets);
  co_await add_stalled(crowd, ours.port, 20, mget);
  co_await check_serves(ours.port);
  CHECK(memory_of(ours.server.program, "VmHWM:") < before + (64 * mib));
  CHECK(ours.server.program.errors() == "");

  co_await add_stalled(crowd, ours.port, 20, unfinished);
  co_await check_serves(ours.port);
  // The allocator keeps some of what is freed.
  CHECK(memory_of(ours.server.program, "VmHWM:") < before + (320 * mib));
  co_await stop_server(ours.server);
}

TASK_TEST_CASE("a budget that stalled clients have used up is taken back for others") {
  auto use = [](std::uint16_t port) -> task<> {
    stream_socket idle = co_await redis_client(port);
    co_await check_serves(port);
    const std::string gets = repeated("get large\r\n", 100);
    const std::string unfinished = as_array({"set", "a", large_value()}).substr(0, mib / 2);
    for (const std::string* const script : {&gets, &unfinished}) {
      std::list<stream_socket> crowd;
      co_await add_stalled(crowd, port, 10, *script);
      co_await check_serves(port);
    }
    co_await check_reply(idle, "get large\r\n", large_reply());
  };
  co_await with_budget(8 * mib, use);
}

TASK_TEST_CASE("a slow reader with a pipeline beyond the budget gets every reply") {
  auto use = [](std::uint16_t port) -> task<> {
    constexpr std::size_t count = 40;
    co_await check_serves(port);
    stream_socket client = co_await redis_client(port);
    const std::string script = repeated("get large\r\n" + as_array({"echo", large_value()}), count);
    const auto read_late = [&]() -> task<> {
      // Longer than a client may stall while others wait.
      must(co_await sleep_for(1500ms));
      co_await check_serves(port);
      for (std::size_t i = 0; i < 2 * count; ++i) co_await check_reply(client, "", large_reply());
    };
    const auto outcomes =
        co_await when_all(client.write_all(std::as_bytes(std::span{script})), read_late());
    must(std::get<0>(outcomes));
  };
  co_await with_budget(16 * mib, use);
}

TASK_TEST_CASE("clients that together want more than the budget take turns, and none is dropped") {
  auto use = [](std::uint16_t port) -> task<> {
    std::vector<task<>> clients;
    while (clients.size() < 30) clients.push_back(check_serves(port));
    co_await when_all(std::move(clients));
  };
  co_await with_budget(8 * mib, use);
}

TASK_TEST_CASE("SETs beyond the budget, written before a large reply is read, are all answered") {
  auto use = [](std::uint16_t port) -> task<> {
    co_await check_serves(port);
    const std::string set = as_array({"set", "a", std::string(10 * kib, 'a')});
    stream_socket client = co_await redis_client(port);
    // With a small buffer in the kernel, the server has to keep most of the value.
    const int small = 64 * kib;
    ::setsockopt(client.native_handle(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    co_await check_reply(client, "get large\r\n" + repeated(set, 4000),
                         large_reply() + repeated("+OK\r\n", 4000));
  };
  co_await with_budget(16 * mib, use);
}

TASK_TEST_CASE("the commands that a client leaves behind are not run") {
  resp_store ours = co_await resp_store::start("");
  co_await check_serves(ours.port);
  const auto descriptors = [folder = fmt::format("/proc/{}/fd", ours.server.program.id())] {
    return std::distance(std::filesystem::directory_iterator{folder}, {});
  };
  stream_socket witness = co_await redis_client(ours.port);
  stream_socket leaver = co_await redis_client(ours.port);
  co_await check_reply(leaver, repeated("get large\r\n", 200) + "set left 1\r\n", "$");
  const auto with_leaver = descriptors();
  leaver.close();
  co_await eventually([&] { return descriptors() < with_leaver; });
  co_await check_reply(witness, "exists left\r\n", ":0\r\n");
}

TASK_TEST_CASE("silent sockets keep no client out, and a shortage of descriptors is logged once") {
  if (!memory_is_measurable) co_return skip("a sanitizer needs descriptors of its own");
  resp_store ours = co_await resp_store::start("", "prlimit --nofile=64");
  stream_socket early = co_await redis_client(ours.port);
  co_await check_reply(early, "ping\r\n", "+PONG\r\n");
  const std::string nothing;
  std::list<stream_socket> crowd;
  co_await add_stalled(crowd, ours.port, 200, nothing);
  co_await check_serves(ours.port);
  co_await check_reply(early, "ping\r\n", "+PONG\r\n");
  const std::string folder = fmt::format("/proc/{}/fd", ours.server.program.id());
  co_await eventually(
      [&] { return std::distance(std::filesystem::directory_iterator{folder}, {}) < 48; });
  process native{fmt::format("adverb-kv del {} large", ours.server.address)};
  co_await check_succeeds(native, "deleted");

  // Real clients are not dropped, so the last of these waits until the others leave.
  const std::string ping = "ping\r\n";
  co_await add_stalled(crowd, ours.port, 80, ping);
  crowd.erase(crowd.begin(), std::prev(crowd.end()));
  co_await check_reply(crowd.back(), "", "+PONG\r\n");
  const std::string log = ours.server.program.errors();
  CHECK_MESSAGE(lines_with(log, "Redis clients have to wait") == 1, log);
  CHECK_MESSAGE(lines_with(log, "have sent no command") == 1, log);
  co_await stop_server(ours.server);
}

TASK_TEST_CASE("a client that the server has no memory for ends alone, and changes nothing") {
  if (!memory_is_measurable)
    co_return skip("a sanitizer can't run within a limit on address space");
  resp_store ours = co_await resp_store::start("--memory 16MiB", "env MALLOC_ARENA_MAX=1");
  co_await check_serves(ours.port);
  stream_socket bystander = co_await redis_client(ours.port);
  const process& server = ours.server.program;
  output_of(fmt::format("prlimit --pid {} --as={}", server.id(),
                        memory_of(server, "VmSize:") + (24 * mib)));
  const std::string script =
      as_array({"mset", "large", "new", "other", std::string(40 * mib, 'o')});
  for (int i = 0; i < 2; ++i) {
    stream_socket greedy = co_await redis_client(ours.port);
    result<void> going = co_await greedy.write_all(std::as_bytes(std::span{script}));
    std::array<std::byte, 1> reply{};
    if (going) going = co_await greedy.read_exactly(reply);
    CHECK(going == errc::disconnected);
  }
  co_await check_reply(bystander, "get large\r\n", large_reply());
  CHECK(lines_with(server.errors(), "out of memory") == 1);
  co_await stop_server(ours.server);
}

TASK_TEST_CASE("a crowd that uses up the last of the server's memory does not end it") {
  if (!memory_is_measurable)
    co_return skip("a sanitizer can't run within a limit on address space");
  resp_store ours =
      co_await resp_store::start("--cores 2 --memory 16MiB", "env MALLOC_ARENA_MAX=1");
  co_await check_serves(ours.port);
  const process& server = ours.server.program;
  const auto descriptors = [folder = fmt::format("/proc/{}/fd", server.id())] {
    return std::distance(std::filesystem::directory_iterator{folder}, {});
  };
  const auto usual = descriptors();
  output_of(fmt::format("prlimit --pid {} --as={}:", server.id(),
                        memory_of(server, "VmSize:") + (2 * mib)));
  const std::string script = "mget a b c d\r\nget large\r\n";
  std::list<stream_socket> crowd;
  for (int wave = 0; wave < 10; ++wave) co_await add_stalled(crowd, ours.port, 70, script);
  co_await eventually([&] { return lines_with(server.errors(), "out of memory") > 0; });
  crowd.clear();
  co_await eventually([&] { return descriptors() <= usual; });
  output_of(fmt::format("prlimit --pid {} --as=unlimited:", server.id()));
  co_await check_serves(ours.port);
  co_await stop_server(ours.server);
}

}  // namespace
}  // namespace adverb::test
