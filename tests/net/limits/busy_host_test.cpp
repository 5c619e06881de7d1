#include <net/if.h>
#include <sys/ioctl.h>

#include "limits.hpp"

namespace adverb::test {
namespace {

/// Runs `body` in a child that has only loopback, and no names but those that it gives itself.
void check_on_own_host(task<> (&body)()) {
  check_in_child([&] {
    isolate(CLONE_NEWNET);
    isolate_names();
    const file_descriptor any{::socket(AF_INET, SOCK_DGRAM, 0)};
    ifreq loopback{.ifr_ifrn = {"lo"}};
    loopback.ifr_flags = IFF_UP;
    REQUIRE(::ioctl(any.get(), SIOCSIFFLAGS, &loopback) == 0);
    run(&body);
  });
}

void set_ephemeral_ports(std::string_view range) {
  write_file("/proc/sys/net/ipv4/ip_local_port_range", range);
}

/// A port whose backlog is full, so that the kernel drops every SYN.
struct full_backlog {
  static task<full_backlog> at(std::string ip, std::uint16_t port) {
    const socket_address local = must(socket_address::parse(ip, port));
    socket_listener server = must(socket_listener::listen(local));
    REQUIRE(::listen(server.native_handle(), 0) == 0);
    stream_socket filler = must(co_await stream_socket::connect(local));
    must(co_await readable(server.native_handle()));
    full_backlog made{std::move(server), std::move(filler)};
    co_return made;
  }

  socket_listener server;
  stream_socket filler;
};

file_descriptor full_shm_backlog(std::string_view name) {
  const shm_socket_name where{name};
  file_descriptor server{::socket(AF_UNIX, SOCK_STREAM, 0)};
  const file_descriptor filler{::socket(AF_UNIX, SOCK_STREAM, 0)};
  where.use(::bind, server);
  REQUIRE(::listen(server.get(), 0) == 0);
  where.use(::connect, filler);
  return server;
}

/// Starts to connect with `retry_for`. Only after a while does `clear_up` run and a listener open.
template <class Action>
task<> must_outlast(std::string to, std::string listen_at, Action& clear_up,
                    duration retry_for = 50s) {
  channel_options patient;
  patient.retry_for = retry_for;
  patient.connection.timeout = 1h;
  std::optional<channel_listener> server;
  auto come_up = [&]() -> task<> {
    must(co_await sleep_for(100ms));
    clear_up();
    server = must(co_await channel::listen(listen_at));
    must(co_await server->serve(echo_messages));
  };
  auto race = co_await when_any(channel::connect(to, patient), come_up());
  must(std::move(std::get<0>(race.results)));
}

task<> meet_itself() {
  set_ephemeral_ports("40000 40000");
  const result<queue_pair> alone = co_await connect("tcp://127.0.0.1:40000");
  REQUIRE(alone == errc::refused);
  auto widen = [] { set_ephemeral_ports("40000 41000"); };
  co_await must_outlast("127.0.0.1:40000", "127.0.0.1:40000", widen);
}

TEST_CASE("a connection to itself is a refusal, and leaves the port to the server") {
  check_on_own_host(meet_itself);
}

task<> run_out_of_ports() {
  constexpr std::string_view limit = "net.ipv4.ip_local_port_range";
  set_ephemeral_ports("40000 40000");
  listener holder = must(co_await listen("tcp://0.0.0.0:0"));
  must_lack(co_await listen("tcp://127.0.0.1:0"), limit);
  must_lack(co_await connect("tcp://127.0.0.1:7000"), limit);
  const queue_pair_options options{.source = must(socket_address::parse("127.0.0.2"))};
  must_lack(co_await connect("tcp://127.0.0.1:7000", options), limit);
  auto free_port = [&] { holder.close(); };
  co_await must_outlast("tcp://127.0.0.1:7000", "tcp://127.0.0.1:7000", free_port);
}

TEST_CASE("running out of ephemeral ports is named, and outlasted") {
  check_on_own_host(run_out_of_ports);
}

task<> outlast_the_rest() {
  auto add_name = [] { write_file("/etc/hosts", "127.0.0.1 late\n"); };
  co_await must_outlast("late:7000", "127.0.0.1:7000", add_name);

  full_backlog full = co_await full_backlog::at("127.0.0.1", 7001);
  auto end_full = [&] { full.server.close(); };
  co_await must_outlast("127.0.0.1:7001", "127.0.0.1:7001", end_full);

  file_descriptor crowded = full_shm_backlog("crowded");
  auto end_crowded = [&] { crowded = {}; };
  co_await must_outlast("shm://crowded", "shm://crowded", end_crowded);

  for (const char* at : {"tcp://127.0.0.1:7002", "127.0.0.1:7003", "shm://closing"}) {
    listener never_answers = must(co_await listen(at));
    auto close = [&] { never_answers.close(); };
    co_await must_outlast(at, at, close);
  }

  // The first try's connection stays open and silent for good.
  listener old = must(co_await listen("tcp://127.0.0.1:7004"));
  std::optional<connection_request> kept;
  auto keep = [&]() -> task<> {
    kept = must(co_await old.next_request());
    old.close();
  };
  auto nothing = [] {};
  auto both = when_all(keep(), must_outlast(old.local_address(), old.local_address(), nothing, 6s));
  co_await both;
}

TEST_CASE("retry_for outlasts an unknown name, a full backlog, a closing listener and silence") {
  check_on_own_host(outlast_the_rest);
}

TEST_CASE("retry_for finds a listener that comes just before its deadline") {
  const auto come_late = []() -> task<> {
    channel_options patient;
    patient.retry_for = 10s;
    auto serve = []() -> task<> {
      must(co_await sleep_for(9900ms));
      channel_listener server = must(co_await channel::listen("sim://late"));
      must(co_await server.serve(echo_messages));
    };
    auto race = co_await when_any(channel::connect("sim://late", patient), serve());
    must(std::move(std::get<0>(race.results)));
  };
  simulation{}.run(come_late());
}

task<> pass_silent_addresses() {
  write_file("/etc/hosts", "127.0.0.2 both\n127.0.0.3 both\n");
  const queue_pair_options options{.timeout = 1h};
  std::uint16_t port = 7000;
  // In either order, as the resolver sorts them.
  for (const auto& each :
       {std::pair{"127.0.0.2", "127.0.0.3"}, std::pair{"127.0.0.3", "127.0.0.2"}}) {
    const full_backlog silent = co_await full_backlog::at(each.first, ++port);
    listener server = must(co_await listen(fmt::format("{}:{}", each.second, port)));
    for (const char* scheme : {"tcp://", ""}) {
      const std::string to = fmt::format("{}both:{}", scheme, port);
      auto ends = co_await when_all(connect(to, options), server.accept());
      must(std::move(std::get<0>(ends)));
    }
    server.close();
    const std::string to = fmt::format("both:{}", port);
    const result<queue_pair> stopped = co_await with_timeout(300ms, connect(to, options));
    REQUIRE(stopped == errc::timed_out);
  }

  // An address that can never work does not hide one that may.
  write_file("/etc/hosts", "127.0.0.2 mixed\n224.0.0.1 mixed\n");
  const result<queue_pair> mixed = co_await connect("tcp://mixed:7100");
  REQUIRE(mixed == errc::refused);
}

TEST_CASE("a name's other addresses are tried while one is silent") {
  check_on_own_host(pass_silent_addresses);
}

template <class T>
void must_be_unusable(const result<T>& outcome, std::string_view why) {
  const std::string said = outcome ? "success" : outcome.error().message();
  REQUIRE_MESSAGE(outcome == errc::invalid_address, said);
  REQUIRE_MESSAGE(said.find(why) != std::string::npos, said);
}

task<> try_unusable_addresses() {
  static constexpr std::array<std::pair<const char*, const char*>, 6> hosts{
      {{"[fe80::1]", "has no zone"},
       {"[fe80::1%no-such-link]", "zone that is no interface"},
       {"224.0.0.1", "multicast"},
       {"[ff02::1%lo]", "multicast"},
       {"[::ffff:224.0.0.1]", "multicast"},
       {"255.255.255.255", "broadcast"}}};
  for (const char* scheme : {"", "tcp://", "rdma://"}) {
    for (const auto& each : hosts) {
      const std::string at = fmt::format("{}{}:7000", scheme, each.first);
      must_be_unusable(co_await connect(at), each.second);
      must_be_unusable(co_await listen(at), each.second);
    }
    const std::string any_port = fmt::format("{}127.0.0.1:0", scheme);
    must_be_unusable(co_await connect(any_port), "port 0");
  }
  must_be_unusable(co_await connect("127.255.255.255:7000"), "broadcast");
  must_be_unusable(co_await listen("127.255.255.255:7000"), "broadcast");
  must_be_unusable(co_await listen("192.0.2.1:7000"), "not an address of this host");
  must_be_unusable(co_await listen("[fe80::1%99]:7000"), "zone that is no interface");
  const queue_pair_options foreign{.source = must(socket_address::parse("192.0.2.1"))};
  must_be_unusable(co_await connect("127.0.0.1:7000", foreign), "not an address of this host");
  const socket_address ipv6 = must(socket_address::parse("::1", 7000));
  must_be_unusable(co_await stream_socket::connect(ipv6, socket_address{}), "IP version");
}

TEST_CASE("an address that can't be used says why") { check_on_own_host(try_unusable_addresses); }

}  // namespace
}  // namespace adverb::test
