#include <optional>
#include <stdexcept>

#include "calling.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("thousands of calls share a channel, and finish out of order") {
  constexpr std::size_t count = 3000;
  std::vector<event> turns(count);
  std::size_t arrived = 0;
  rpc_server methods;
  // None is answered until all are there, and then the last is first.
  methods.handle("reverse", [&](rpc_context&, message request) -> reply_task {
    const std::size_t own = arrived++;
    if (arrived < count) must(co_await turns[own].wait());
    if (own > 0) turns[own - 1].set();
    co_return request;
  });
  std::vector<std::size_t> order;
  auto one_call = [&](rpc_client& client, std::size_t number) -> task<> {
    const std::string text = std::to_string(number);
    const message reply = must(co_await client.call("reverse", text));
    CHECK(reply.text() == text);
    order.push_back(number);
  };
  auto use = [&](rpc_client& client) -> task<> {
    std::vector<task<>> calls;
    while (calls.size() < count) calls.push_back(one_call(client, calls.size()));
    co_await when_all(std::move(calls));
    const std::vector<std::byte> large = pattern(mib, 1);
    const message reply = must(co_await client.call("echo", large));
    CHECK(same(reply.bytes(), large));
  };
  co_await with_client(methods, use);
  CHECK(order.front() > order.back());
}

CONFORMANCE_CASE("calls past the server's limit wait at the client") {
  std::size_t running = 0;
  std::size_t most = 0;
  rpc_server methods{{.max_calls = 4}};
  methods.handle("slow", [&](rpc_context&, message request) -> reply_task {
    most = std::max(most, ++running);
    static_cast<void>(co_await shield(1h, sleep_for(2ms)));
    --running;
    co_return request;
  });
  auto use = [&](rpc_client& client) -> task<> {
    // A call that was given up keeps its place for as long as its handler runs.
    for (int i = 0; i < 10; ++i)
      static_cast<void>(co_await stopped_after_posting(client.call("slow")));
    std::vector<reply_task> calls;
    while (calls.size() < 40) calls.push_back(client.call("slow"));
    const auto replies = co_await when_all(std::move(calls));
    for (const result<message>& each : replies) CHECK(each.has_value());
  };
  co_await with_client(methods, use);
  CHECK(most == 4);
}

CONFORMANCE_CASE("a timeout or a stop ends one call and its handler, and nothing else") {
  event begun;
  event let_go;
  std::size_t stopped = 0;
  rpc_server methods;
  methods.handle("wait", [&](rpc_context&, message request) -> reply_task {
    begun.set();
    const result<void> waited = co_await let_go.wait();
    if (waited) co_return request;
    ++stopped;
    co_return waited.error();
  });
  auto give_up_twice = [&](rpc_client& client) -> task<> {
    must(co_await begun.wait());
    begun.reset();
    auto race = co_await when_any(client.call("wait"), begun.wait());
    must_fail(std::get<0>(race.results), errc::cancelled);
    must_fail(co_await client.call("wait", {}, {.timeout = 20ms}), errc::timed_out);
    co_await eventually([&] { return stopped == 2; });
    let_go.set();
  };
  auto use = [&](rpc_client& client) -> task<> {
    auto both = co_await when_all(client.call("wait", "patient"), give_up_twice(client));
    CHECK(must(std::move(std::get<0>(both))).text() == "patient");
    co_await check_callable(client);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a handler's error or exception reaches its caller, who can call again") {
  const log_capture log;
  rpc_server methods;
  methods.handle("fail", [](rpc_context&, message) -> reply_task {
    co_return error{errc::out_of_resources}.with_cause("no\nroom");
  });
  methods.handle("throw",
                 [](rpc_context&, message) -> reply_task { throw std::runtime_error{"broken"}; });
  methods.handle("large", [](rpc_context&, message) -> reply_task {
    co_return message::copy_of(pattern(2000, 1));
  });
  channel_options small = usual_channel_options();
  small.max_message_bytes = 1000;
  auto use = [&](rpc_client& client) -> task<> {
    const error failed = error_of(co_await client.call("fail"), errc::out_of_resources);
    check_mentions(failed, R"(no\nroom)");
    CHECK(attached<handler_error>(failed).message == "out of resources: no\nroom");
    check_mentions(error_of(co_await client.call("throw"), errc::handler_failed), "broken");
    check_mentions(error_of(co_await client.call("absent"), errc::unsupported), "absent");
    must_fail(co_await client.call("large"), errc::too_large);
    const std::string too_long(1000, 'x');
    must_fail(co_await client.call("echo", too_long), errc::too_large);
    must_fail(co_await client.call(std::string_view{too_long}.substr(0, 256)), errc::too_large);
    co_await check_callable(client);
  };
  co_await with_client(methods, use, small);
  CHECK(log.entries.size() == 1);
}

CONFORMANCE_CASE("a handler knows its peer, its connection's state and the caller's deadline") {
  struct tally {
    int calls = 0;
  };
  std::vector<std::optional<duration>> left;
  rpc_server methods;
  methods.handle("who", [&](rpc_context& call, message) -> reply_task {
    left.push_back(call.time_left());
    co_return message::copy_of(
        fmt::format("{} {}", call.peer_address(), ++call.state<tally>().calls));
  });
  auto use = [&](rpc_client& first) -> task<> {
    rpc_client second =
        must(co_await rpc_client::connect(first.channel().peer_address(), usual_channel_options()));
    must(co_await first.call("who"));
    const message again = must(co_await first.call("who", {}, {.timeout = 1h}));
    const message other = must(co_await second.call("who"));
    CHECK(again.text() == first.channel().local_address() + " 2");
    CHECK(other.text() == second.channel().local_address() + " 1");
  };
  co_await with_client(methods, use);
  CHECK_FALSE(left.at(0).has_value());
  CHECK((left.at(1) > 50min && left.at(1) <= 1h));
}

CONFORMANCE_CASE("the end of a connection fails its calls, and stops their handlers") {
  std::size_t running = 0;
  rpc_server methods{{.max_calls = 2}};
  methods.handle("wait", [&](rpc_context&, message) -> reply_task {
    ++running;
    const result<void> slept = co_await sleep_for(1h);
    --running;
    co_return slept.error();
  });
  auto destroy = [&](rpc_client& client) -> task<> {
    co_await eventually([&] { return running == 2; });
    const rpc_client going = std::move(client);
  };
  auto use = [&](rpc_client& client) -> task<> {
    auto all = co_await when_all(client.call("wait"), client.call("wait"), client.call("wait"),
                                 destroy(client));
    must_fail(std::get<0>(all), errc::closed);
    must_fail(std::get<2>(all), errc::closed);
    co_await eventually([&] { return running == 0; });
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a server that drains answers the calls that it has, and later ones fail") {
  event begun;
  rpc_server methods;
  methods.handle("slow", [&](rpc_context&, message request) -> reply_task {
    begun.set();
    must(co_await sleep_for(20ms));
    co_return request;
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    must(co_await client.call("slow"));
    must_fail(co_await client.call("slow"), errc::disconnected);
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 1h}), begun.wait()), use());
}

CONFORMANCE_CASE("a server that drains still passes a cancel on, and refuses new calls") {
  event begun;
  rpc_server methods;
  methods.handle("wait", [&](rpc_context&, message) -> reply_task {
    begun.set();
    co_return (co_await sleep_for(1h)).error();
  });
  channel_listener server = co_await listening_for_channels();
  auto call_late = [&](rpc_client& client) -> task<> {
    must(co_await begun.wait());
    must(co_await sleep_for(10ms));
    check_mentions(error_of(co_await client.call("wait"), errc::disconnected), "stopping");
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    co_await when_any(client.call("wait"), call_late(client));
    must(co_await client.channel().wait_closed());
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 1h}), begun.wait()), use());
}

TEST_CASE("a server refuses a limit or a method that it can't have") {
  rpc_server methods;
  methods.handle("echo", echo_request);
  CHECK(thrown_by([&] { methods.handle("echo", echo_request); }) == errc::already_exists);
  CHECK(thrown_by([&] { methods.handle(std::string(256, 'm'), echo_request); }) == errc::too_large);
  CHECK(thrown_by([] { const rpc_server none{{.max_calls = 0}}; }) == errc::invalid_argument);
}

}  // namespace
}  // namespace adverb::test
