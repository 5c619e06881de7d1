#include <fstream>

#include "listening.hpp"

namespace adverb::test {
namespace {

// These name addresses of the VM's network, and so run nowhere else.

bool outside_vm() {
  if (!in_vm()) skip("these addresses exist only in the VM: see ./dev test-rdma");
  return !in_vm();
}

struct way {
  std::string_view scheme;
  std::string_view ip;
  /// On the same network, where nobody has it.
  std::string_view vacant_ip;
  /// A dummy link asks for no neighbour, so a vacant address there is silent, not unreachable.
  errc vacant;
};

constexpr std::array<way, 3> ways{{{"tcp", "10.77.0.1", "10.77.0.99", errc::unreachable},
                                   {"rdma", "10.77.0.1", "10.77.0.99", errc::unreachable},
                                   {"rdma", "10.78.0.1", "10.78.0.99", errc::timed_out}}};

std::string at(const way& how, std::string_view host, unsigned port = 0) {
  return fmt::format("{}://{}:{}", how.scheme, host, port);
}

task<> check_fails(std::string to, errc expected, duration limit) {
  const queue_pair_options options{.timeout = limit};
  check_mentions(error_of(co_await connect(to, options), expected), to);
}

task<> fail_in_every_way(const way& how) {
  const std::string here = at(how, how.ip);
  listener server = must(co_await listen(here));
  listener closed = must(co_await listen(here));
  const listener silent = must(co_await listen(here));
  closed.close();

  std::vector<task<>> failures;
  failures.push_back(check_fails(at(how, "10.77.0.256", 1), errc::invalid_address, 10s));
  failures.push_back(check_fails(at(how, "nowhere.invalid", 1), errc::name_not_found, 30s));
  failures.push_back(check_fails(at(how, "10.79.0.1", 1), errc::no_route, 10s));
  failures.push_back(check_fails(closed.local_address(), errc::refused, 10s));
  failures.push_back(check_fails(silent.local_address(), errc::timed_out, 1s));
  failures.push_back(
      check_fails(at(how, how.vacant_ip, 1), how.vacant, how.vacant == errc::timed_out ? 1s : 10s));
  co_await when_all(std::move(failures));

  auto reject = [](connection_request& request) -> task<> {
    must(request.reject());
    co_return;
  };
  must_fail(co_await connect_and_answer(server, reject), errc::rejected);
  connection later = co_await connected_to(server);
  co_await check_alive(later);
}

TASK_TEST_CASE("each way for a connect to fail has its own error, and a later one works") {
  if (outside_vm()) co_return;
  co_await when_all(fail_in_every_way(ways[0]), fail_in_every_way(ways[1]),
                    fail_in_every_way(ways[2]));
}

TASK_TEST_CASE("connects that fail leak no descriptor") {
  if (outside_vm()) co_return;
  for (const way& how : ways) {
    const std::string here = at(how, how.ip);
    listener server = must(co_await listen(here));
    listener closed = must(co_await listen(here));
    closed.close();
    auto drop = [](connection_request& /*request*/) -> task<> { co_return; };
    const connection keeps_the_device_open = co_await connected_to(server);
    const std::size_t before = open_descriptors();
    for (int round = 0; round < 3; ++round) {
      co_await check_fails(at(how, "10.79.0.1", 1), errc::no_route, 10s);
      co_await check_fails(closed.local_address(), errc::refused, 10s);
      must_fail(co_await connect_and_answer(server, drop), errc::rejected);
    }
    // On iWARP a thread of the pool may be the last to let go.
    co_await eventually([&] { return open_descriptors() <= before; });
  }
}

TASK_TEST_CASE("a connect over a cut link ends at its deadline, and works once it is mended") {
  if (outside_vm()) co_return;
  std::vector<listener> servers;
  std::vector<task<>> failures;
  const queue_pair_options across{.source = must(socket_address::parse("10.77.0.2")),
                                  .rnr_retry = 0};
  for (const way& how : ways) {
    const std::string here = at(how, how.ip);
    servers.push_back(must(co_await listen(here)));
    failures.push_back(check_fails(servers.back().local_address(), errc::timed_out, 500ms));
  }
  // This also makes the neighbour known, which tells silence from a host that is not there.
  connection before = co_await connected_to(servers[1], 8, across);
  auto over_the_cable = [&]() -> task<> {
    queue_pair_options hasty = across;
    hasty.timeout = 500ms;
    must_fail(co_await connect(servers[1].local_address(), hasty), errc::timed_out);
  };
  failures[1] = over_the_cable();
  {
    const impaired_links cut{"loss 100%"};
    co_await when_all(std::move(failures));
  }
  for (const way& how : ways) {
    const std::string here = at(how, how.ip);
    listener fresh = must(co_await listen(here));
    connection later = co_await connected_to(fresh);
    co_await check_alive(later);
  }
}

TASK_TEST_CASE("IPv6 addresses and names reach their device") {
  if (outside_vm()) co_return;
  std::ofstream{"/etc/hosts", std::ios::app} << "\n10.77.0.1 roce.test\n10.78.0.1 iwarp.test\n";
  static constexpr std::array<std::pair<std::string_view, device_kind>, 4> hosts{
      {{"tcp://[::1]", device_kind::builtin},
       {"rdma://[fd77::1]", device_kind::roce},
       {"rdma://roce.test", device_kind::roce},
       {"rdma://iwarp.test", device_kind::iwarp}}};
  for (const auto& host : hosts) {
    CAPTURE(host.first);
    const std::string here = fmt::format("{}:0", host.first);
    listener server = must(co_await listen(here));
    const std::string to =
        fmt::format("{}:{}", host.first, must(address::parse(server.local_address())).port());
    auto [client, accepted] = co_await when_all(connect(to), server.accept());
    connection link{must(std::move(client)), must(std::move(accepted)), 8};
    CHECK(link.client.device().kind() == host.second);
    CHECK(link.client.local_address() == link.server.peer_address());
    co_await check_alive(link);
  }
}

TASK_TEST_CASE("one listener and one region serve RoCE and iWARP peers alike") {
  if (outside_vm()) co_return;
  const protection_domain shared = must(protection_domain::create());
  const region arena = must(shared.allocate(kib, any_access));
  fill(arena.bytes(), 1);
  const queue_pair_options options{.domain = &shared};
  listener server = must(co_await listen("rdma://0.0.0.0:0", options));
  const unsigned port = must(address::parse(server.local_address())).port();
  for (const way& how : std::span{ways}.subspan(1)) {
    const std::string to = at(how, how.ip, port);
    auto [client, accepted] = co_await when_all(connect(to), server.accept());
    connection link{must(std::move(client)), must(std::move(accepted)), kib};
    const remote_slice from = must(link.server.describe(arena));
    must(co_await link.client.read(link.local, from));
    CHECK(holds(link.local.bytes(), 1));
  }
}

TASK_TEST_CASE("an address of another host, or a domain without the device, is refused") {
  if (outside_vm()) co_return;
  const std::vector<device> only(1, device::builtin());
  const protection_domain narrow = must(protection_domain::create(only));
  for (const way& how : ways) {
    const std::string foreign = at(how, how.vacant_ip);
    must_fail(co_await listen(foreign), {errc::invalid_address, errc::no_device});
    const std::string here = at(how, how.ip);
    const listener server = must(co_await listen(here));
    const queue_pair_options from_afar{.source = must(socket_address::parse(how.vacant_ip))};
    must_fail(co_await connect(server.local_address(), from_afar),
              {errc::invalid_address, errc::no_device});
    if (how.scheme != "rdma") continue;
    const queue_pair_options elsewhere{.domain = &narrow};
    must_fail(co_await connect(server.local_address(), elsewhere), errc::no_device);
  }
  check_mentions(error_of(co_await connect("rdma://127.0.0.1:1"), errc::no_device), "10.77.0.1");
}

}  // namespace
}  // namespace adverb::test
