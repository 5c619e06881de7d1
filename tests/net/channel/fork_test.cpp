#include "support/channel_pair.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>
#include <thread>

namespace adverb::test {
namespace {

/// In a child, where a failed check could not be counted.
void demand(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  fmt::print(stderr, "the child's check at line {} failed\n", where.line());
  ::_exit(1);
}

bool speaks_of_fork(const error& failure) {
  if (failure.message().find("fork") != std::string::npos) return true;
  fmt::print(stderr, "{}\n", failure);
  return false;
}

template <class T>
bool speaks_of_fork(const result<T>& outcome) {
  return !outcome && speaks_of_fork(outcome.error());
}

bool throws_for_fork(const std::function<void()>& action) {
  try {
    action();
  } catch (const exception& thrown) {
    return speaks_of_fork(thrown.error());
  }
  return false;
}

pid_t start_child(const std::function<void()>& body) {
  const pid_t child = ::fork();
  if (child != 0) {
    REQUIRE(child > 0);
    return child;
  }
  ::alarm(60);
  body();
  ::_exit(0);
}

task<> check_exits_well(pid_t child) {
  int status = -1;
  co_await eventually([&] { return ::waitpid(child, &status, WNOHANG) == child; });
  CHECK(status == 0);
}

task<result<message>> reply_with_request(rpc_context& /*call*/, message request) {
  co_return request;
}

/// A process with some of everything, and with tasks that wait on it.
struct parent_process {
  parent_process() {
    methods.handle("echo", reply_with_request);
    loop->run(start());
  }

  task<> start() {
    listener = co_await listening_for_channels();
    link = co_await channels_to(*listener);
    pair = co_await connected();
    posted = co_await posted_receive(pair->server, pair->target);
    granted = must(link->client.expose(lent, access::remote_read));
    const serve_options on_cores{.reactors = &*cores, .drain_period = 0s};
    loop->spawn(
        [this, on_cores]() -> task<> { must(co_await listener->serve(methods, on_cores)); });
    loop->spawn([this]() -> task<> {
      static_cast<void>(co_await never->wait());
      demand(::getpid() == owner);
    });
    client = must(co_await rpc_client::connect(listener->local_address(), usual_channel_options()));
    must(co_await run_blocking([] {}));
    co_await check_alive(*link);
    co_await send_pattern(link->server, 100, 3);
    must(co_await sleep_for(5ms));
  }

  /// In an order that no program should use.
  void destroy_all() {
    loop.reset();
    never.reset();
    listener.reset();
    posted.reset();
    link.reset();
    granted.reset();
    pair.reset();
    client.reset();
    cores.reset();
  }

  task<> check_unharmed() {
    co_await expect_pattern(link->client, 100, 3);
    co_await check_alive(*link);
    const region into = must(link->server.domain().allocate(lent.size(), access::read_target));
    must(co_await link->server.read(into, granted->remote()));
    must(co_await link->server.release(granted->remote()));
    must(co_await pair->client.send(pair->local.slice(0, 8)));
    CHECK(must(co_await posted->completion()).byte_length() == 8);
    co_await check_alive(*pair);
    CHECK(must(co_await client->call("echo", "mine")).text() == "mine");
    client = must(co_await rpc_client::connect(listener->local_address(), usual_channel_options()));
    must(co_await client->call("echo"));
  }

  void check_after(const std::function<void()>& child) {
    loop->run(check_exits_well(start_child(child)));
    loop->run(check_unharmed());
  }

  pid_t owner = ::getpid();
  rpc_server methods;
  std::array<std::byte, 64> lent{};
  std::optional<reactor_group> cores{
      std::in_place, reactor_group_options{.count = 1, .reactor = default_options()}};
  std::optional<event> never{std::in_place};
  std::optional<channel_listener> listener;
  std::optional<channel_pair> link;
  std::optional<connection> pair;
  std::optional<receive_request> posted;
  std::optional<grant> granted;
  std::optional<rpc_client> client;
  std::optional<reactor> loop{std::in_place, default_options()};
};

task<> demand_errors_from(parent_process& inherited) {
  channel& link = inherited.link->client;
  demand(speaks_of_fork(link.status()));
  demand(speaks_of_fork(co_await link.send("the child's")));
  demand(speaks_of_fork(co_await with_timeout(1s, link.receive())));
  demand(speaks_of_fork(co_await link.close()));
  demand(speaks_of_fork(co_await inherited.client->call("echo", "the child's")));
  demand(speaks_of_fork(co_await inherited.listener->accept()));
  demand(speaks_of_fork(co_await inherited.listener->serve(inherited.methods)));
  connection& pair = *inherited.pair;
  demand(speaks_of_fork(co_await pair.client.write(pair.local, pair.remote)));
  demand(speaks_of_fork(co_await run_on((*inherited.cores)[0], [] {})));
}

task<> demand_that_all_works(std::string parents_address) {
  const channel_options options = usual_channel_options();
  rpc_client parent = (co_await rpc_client::connect(parents_address, options)).value();
  const std::string large(300'000, 'x');
  const message reply = (co_await parent.call("echo", large)).value();
  demand(reply.text() == large);
  channel_pair own = co_await connected_channels();
  co_await check_alive(own);
  const int answer = (co_await run_blocking([] { return 7; })).value();
  demand(answer == 7);
}

PLAIN_CONFORMANCE_CASE("a child that runs its destructors leaves its parent alone") {
  parent_process process;
  process.check_after([&] { process.destroy_all(); });
}

PLAIN_CONFORMANCE_CASE("so does one that was forked by a thread without a reactor") {
  parent_process process;
  pid_t child = 0;
  std::jthread{[&] {
    child = start_child([&] {
      process.listener.reset();
      process.link.reset();
      process.granted.reset();
      process.client.reset();
      process.cores.reset();
      process.loop.reset();
    });
  }}.join();
  process.loop->run(check_exits_well(child));
  process.loop->run(process.check_unharmed());
}

PLAIN_CONFORMANCE_CASE("inherited handles give errors that speak of fork") {
  parent_process process;
  process.check_after([&] {
    process.loop->run(demand_errors_from(process));
    demand(speaks_of_fork(process.loop->run(as_task(process.posted->completion()))));
    demand(throws_for_fork([&] { static_cast<void>(process.loop->run(as_task(sleep_for(1h)))); }));
    demand(throws_for_fork([&] { process.loop->run_ready(); }));
    reactor{default_options()}.run(demand_errors_from(process));
    process.destroy_all();
  });
}

PLAIN_CONFORMANCE_CASE("a new reactor in a child works, beside the inherited one and after it") {
  parent_process process;
  const std::string address = process.listener->local_address();
  process.check_after([&] {
    reactor{default_options()}.run(demand_that_all_works(address));
    reactor own{default_options()};
    channel_listener fresh = own.run(listening_for_channels());
    demand(speaks_of_fork(own.run(fresh.serve(process.methods, {.reactors = &*process.cores}))));
    demand(throws_for_fork([&] { process.loop->run(as_task(yield())); }));
    process.destroy_all();
    own.run(demand_that_all_works(address));
  });
}

PLAIN_CONFORMANCE_CASE("a child that is forked inside a task goes on alone") {
  parent_process process;
  const pid_t parent = ::getpid();
  bool other_ran = false;
  auto fork_inside = [&]() -> task<> {
    process.loop->spawn([&]() -> task<> {
      other_ran = true;
      co_return;
    });
    // It is still in the packet that the reactor is filling.
    must(co_await process.link->client.send("once"));
    const pid_t child = ::fork();
    if (child != 0) co_return co_await check_exits_well(child);
    ::alarm(60);
    co_await demand_errors_from(process);
    reactor{default_options()}.run(demand_that_all_works(process.listener->local_address()));
    static_cast<void>(co_await sleep_for(1h));
  };
  const bool threw = throws_for_fork([&] { process.loop->run(fork_inside()); });
  if (::getpid() != parent) {
    demand(threw && !other_ran);
    process.destroy_all();
    ::_exit(0);
  }
  CHECK(other_ran);
  CHECK(must(process.loop->run(as_task(process.link->server.receive()))).text() == "once");
  process.loop->run(process.check_unharmed());
}

CONFORMANCE_CASE("a child leaves its parent's shared receive queue alone") {
  listener server = must(co_await listen(address_under_test(), usual_options()));
  const protection_domain domain = must(protection_domain::create());
  std::optional<shared_receive_queue> queue;
  auto accept = [&]() -> task<queue_pair> {
    connection_request request = must(co_await server.next_request());
    queue = must(shared_receive_queue::create(domain, request.device()));
    queue_pair_options options = usual_options();
    options.receive_queue = &*queue;
    queue_pair member = must(request.prepare(options));
    must(co_await member.establish());
    co_return member;
  };
  auto [client, member] =
      co_await when_all(connect(server.local_address(), usual_options()), accept());
  const region text = must(client->domain().allocate(5));
  must(co_await client->send(text));
  must(co_await sleep_for(20ms));

  co_await check_exits_well(start_child([&] {
    reactor own{default_options()};
    demand(speaks_of_fork(own.run(as_task(queue->recv()))));
    queue.reset();
  }));
  must(co_await client->send(text));
  for (int i = 0; i < 2; ++i) CHECK(must(co_await queue->recv()).completion.byte_length() == 5);
  must(member.status());
}

CONFORMANCE_CASE("a child keeps neither its parent's connections nor its addresses open") {
  const reactor_group other{{.count = 1, .reactor = default_options()}};
  std::optional<channel_listener> server = co_await listening_for_channels();
  const std::string address = server->local_address();
  channel_pair link = co_await channels_to(*server);
  std::optional<channel> on_other_thread;
  auto connect_there = [&]() -> task<> {
    on_other_thread = must(co_await channel::connect(address, usual_channel_options()));
  };
  auto [connected, accepted] = co_await when_all(run_on(other[0], connect_there), server->accept());

  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const file_descriptor started{ends[0]};
  const file_descriptor announce{ends[1]};
  const pid_t child = start_child([&] {
    demand(::write(announce.get(), "x", 1) == 1);
    ::pause();
  });
  must(co_await readable(started.get()));

  link.client.abort();
  must(co_await with_timeout(30s, link.server.wait_closed()));
  auto abort_there = [&] { std::exchange(on_other_thread, std::nullopt)->abort(); };
  must(co_await run_on(other[0], abort_there));
  must(co_await with_timeout(30s, accepted->wait_closed()));
  server.reset();
  must(co_await channel::listen(address, usual_channel_options()));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace adverb::test
