#include <unistd.h>

#include <array>

#include "calling.hpp"

namespace adverb::test {
namespace {

reconnect_options patient_options() {
  return {.give_up_after = 1h, .channel = usual_channel_options()};
}

CONFORMANCE_CASE("a reconnecting client carries text, parts, grants and streams") {
  rpc_server methods;
  methods.handle("echo", echo_request);
  methods.handle("size", [](rpc_context& call, message) -> reply_task {
    co_return message::copy_of(std::to_string(call.grant(0).size()));
  });
  methods.handle_stream("greet", [](rpc_context&, rpc_stream& stream) -> task<result<void>> {
    co_return co_await stream.send("hello");
  });
  reconnect_options options = patient_options();
  options.channel.secret = must(shared_secret::from_text("one"));
  channel_listener server = co_await listening_for_channels(options.channel);
  reconnecting_client client{server.local_address(), options};
  auto use = [&]() -> task<> {
    const message text = must(co_await client.call("echo", "text"));
    CHECK(text.text() == "text");
    std::vector<std::byte> memory = pattern(5000, 1);
    const std::array<std::span<const std::byte>, 2> parts{std::span{memory}.first(7),
                                                          std::span{memory}.subspan(7)};
    const message joined = must(co_await client.call("echo", parts));
    CHECK(same(joined.bytes(), memory));
    const std::array lent{lent_memory{memory}};
    const message size = must(co_await client.call("size", {}, {.grants = lent}));
    CHECK(size.text() == "5000");
    rpc_stream stream = must(co_await client.open_stream("greet"));
    const message greeting = must(co_await stream.receive());
    CHECK(greeting.text() == "hello");
    must(co_await stream.close());
  };
  co_await while_serving(server.serve(methods), use());
}

CONFORMANCE_CASE("a server that drains and comes back under load fails no call, and repeats none") {
  std::vector<int> runs;
  event has_served_enough;
  std::size_t served = 0;
  const std::size_t calls_per_life = in_vm() ? 40 : 2000;
  rpc_server methods;
  methods.handle("count", [&](rpc_context&, message request) -> reply_task {
    ++runs.at(std::stoul(std::string{request.text()}));
    if (++served % calls_per_life == 0) has_served_enough.set();
    co_await yield();
    co_return request;
  });
  channel_listener server = co_await listening_for_channels();
  const std::string address = server.local_address();
  reconnecting_client client{address, patient_options()};

  int lives = 0;
  auto keep_restarting = [&]() -> task<> {
    for (; lives < 3; ++lives) {
      has_served_enough.reset();
      co_await when_any(server.serve(methods, {.drain_period = 1h}), has_served_enough.wait());
      server = must(co_await channel::listen(address, usual_channel_options()));
    }
    must(co_await server.serve(methods));
  };
  auto keep_calling = [&]() -> task<> {
    while (lives < 3) {
      const std::string number = std::to_string(runs.size());
      runs.push_back(0);
      const message reply = must(co_await client.call("count", number));
      REQUIRE(reply.text() == number);
    }
  };
  std::vector<task<>> callers;
  while (callers.size() < 16) callers.push_back(keep_calling());
  co_await when_any(keep_restarting(), when_all(std::move(callers)));
  CHECK(runs.size() >= 3 * calls_per_life);
  CHECK(std::ranges::count(runs, 1) == std::ssize(runs));
}

CONFORMANCE_CASE("a wrong secret fails a reconnecting client's call without a wait") {
  const log_capture log;
  const rpc_server methods;
  channel_options guarded = usual_channel_options();
  guarded.secret = must(shared_secret::from_text("one"));
  channel_listener server = co_await listening_for_channels(guarded);
  reconnecting_client client{server.local_address(), patient_options()};
  auto use = [&]() -> task<> {
    attached<not_executed>(error_of(co_await client.call("echo"), errc::permission_denied));
  };
  co_await while_serving(server.serve(methods), use());
}

TEST_CASE("a reconnecting client refuses bad settings as it is made") {
  CHECK(thrown_by([] { reconnecting_client{std::vector<std::string>{}}; }) ==
        errc::invalid_argument);
  CHECK(thrown_by([] { reconnecting_client{{"shm://fine", "no port"}}; }) == errc::invalid_address);
  CHECK(thrown_by([] { reconnecting_client{{"shm://fine"}, {.give_up_after = 0s}}; }) ==
        errc::invalid_argument);
  CHECK_FALSE(thrown_by([] { reconnecting_client{{"shm://fine"}}; }));
  CHECK_FALSE(thrown_by([] { reconnecting_client{"shm://fine"}; }));
}

TEST_CASE("a reconnecting client may outlive its reactor") {
  reconnecting_client client{fmt::format("shm://nobody-{}", ::getpid())};
  reactor here;
  must_fail(here.run(client.call("echo", "", {.timeout = 1ms})), errc::timed_out);
}

}  // namespace
}  // namespace adverb::test
