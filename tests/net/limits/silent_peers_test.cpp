#include <deque>

#include "limits.hpp"
#include "net/raw_peer.hpp"

namespace adverb::test {
namespace {

/// A socket that has connected to `at`, and does nothing more.
task<file_descriptor> silent_socket(address at) {
  if (at.transport() != transport::shm) {
    const socket_address where = must(socket_address::parse(at.host(), at.port()));
    co_return must(co_await stream_socket::connect(where)).release();
  }
  file_descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  shm_socket_name{at.host()}.use(::connect, socket);
  co_return socket;
}

std::array<std::string, 3> socket_addresses() {
  return {"tcp://127.0.0.1:0", "127.0.0.1:0", fmt::format("shm://silent-{}", ::getpid())};
}

TASK_TEST_CASE("silent sockets keep no client out, even if they take all the descriptors") {
  raise_descriptor_limit();
  for (const std::string& at : socket_addresses()) {
    // The middle one is too few for the descriptors that they leave in flight on shm://.
    for (const rlim_t limit : std::array<rlim_t, 3>{32, 1200, 4000}) {
      INFO(at, " with ", limit, " descriptors");
      const running_server server = co_await start_echo_server(at);
      set_limit(server.program.id(), RLIMIT_NOFILE, limit);
      const address where = must(address::parse(server.address));
      std::deque<file_descriptor> silent;
      while (silent.size() < 1100) silent.push_back(co_await silent_socket(where));
      // The server would wait an hour for their greetings.
      channel client = must(co_await channel::connect(server.address, usual_channel_options()));
      co_await check_echoed(client);
      CHECK(lines_with(server.program.errors(), "open files, RLIMIT") <= 1);
      if (limit == 32) CHECK(lines_with(server.program.errors(), "RLIMIT_NOFILE, is 32") >= 1);
    }
  }
}

task<> connect_behind(std::size_t count) {
  const running_server server = co_await start_echo_server("tcp://127.0.0.1:0");
  set_limit(server.program.id(), RLIMIT_NOFILE, descriptors_of(server.program) + 10);
  const address where = must(address::parse(server.address));
  std::deque<file_descriptor> silent;
  while (silent.size() < count) silent.push_back(co_await silent_socket(where));
  channel client = must(co_await channel::connect(server.address, usual_channel_options()));
  co_await check_echoed(client);
}

TASK_TEST_CASE("silent sockets that leave just a few descriptors keep no client out") {
  std::vector<task<>> trials;
  for (std::size_t count = 6; count <= 13; ++count) {
    trials.push_back(connect_behind(count));
  }
  co_await when_all(std::move(trials));
}

TEST_CASE("silent sockets on shm:// leave room for another process of the first release") {
  const running_server server =
      run([] { return start_echo_server(fmt::format("shm://old-{}", ::getpid())); });
  set_limit(server.program.id(), RLIMIT_NOFILE, 200);
  const address where = must(address::parse(server.address));
  std::deque<file_descriptor> silent;
  while (silent.size() < 200) silent.push_back(run([&] { return silent_socket(where); }));
  check_in_child([&] {
    const file_descriptor socket{::socket(AF_UNIX, SOCK_STREAM, 0)};
    shm_socket_name{where.host()}.use(::connect, socket);
    char with_the_files = 1;
    REQUIRE(::read(socket.get(), &with_the_files, 1) == 1);
    REQUIRE(with_the_files == 0);
  });
}

TASK_TEST_CASE("while there are descriptors, no peer is evicted for being slow to greet") {
  raise_descriptor_limit();
  listener server = co_await loopback_listener({.timeout = 1h});
  std::deque<raw_peer> slow;
  while (slow.size() < 1100) slow.push_back(co_await raw_peer::connect_to(server));
  must(co_await sleep_for(1100ms));
  slow.push_back(co_await raw_peer::connect_to(server));
  for (raw_peer& peer : slow) {
    co_await peer.send(connect_greeting, greeting_size);
    must(co_await with_timeout(30s, server.next_request()));
  }
}

TASK_TEST_CASE("in a storm that needs more descriptors than there are, every inquiry is answered") {
  const running_server server = co_await start_echo_server("127.0.0.1:0");
  set_limit(server.program.id(), RLIMIT_NOFILE, 32);
  const address where = must(address::parse(server.address));
  // Their greetings are older than the grace period by the time that the server looks at them.
  server.program.signal(SIGSTOP);
  std::deque<raw_peer> storm;
  while (storm.size() < 300) {
    file_descriptor socket = co_await silent_socket(where);
    storm.emplace_back(stream_socket{std::move(socket)});
    co_await storm.back().send("616476 01 04", greeting_size);
  }
  must(co_await sleep_for(1100ms));
  server.program.signal(SIGCONT);
  for (raw_peer& peer : storm) co_await peer.expect("616476 01 05");
}

TASK_TEST_CASE("a storm of clients all get in") {
  raise_descriptor_limit();
  for (const std::string& at : socket_addresses()) {
    CAPTURE(at);
    const running_server server = co_await start_echo_server(at);
    // Enough for their sockets, but not for all their shared memory to be in flight at once.
    set_limit(server.program.id(), RLIMIT_NOFILE, 340);
    std::vector<task<result<channel>>> storm;
    while (storm.size() < 300) {
      storm.push_back(channel::connect(server.address, usual_channel_options()));
    }
    auto clients = co_await when_all(std::move(storm));
    for (result<channel>& client : clients) must(std::move(client)).abort();
  }
}

TASK_TEST_CASE("an evicted peer gets a rejection that says what is lacking") {
  const running_server server = co_await start_echo_server("tcp://127.0.0.1:0");
  set_limit(server.program.id(), RLIMIT_NOFILE, 32);
  const address where = must(address::parse(server.address));
  file_descriptor first = co_await silent_socket(where);
  raw_peer silent{stream_socket{std::move(first)}};
  std::deque<file_descriptor> others;
  while (others.size() < 32) others.push_back(co_await silent_socket(where));
  co_await silent.expect("616476 01 03 000000 00000000 6164763a73686f7274616765 05", greeting_size);
  co_await silent.until_closed();
}

}  // namespace
}  // namespace adverb::test
