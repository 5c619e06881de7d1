#include <array>

#include "raw_calls.hpp"
#include "support/environment.hpp"

namespace adverb::test {
namespace {

reply_task wait_for_stop(rpc_context& /*call*/, message /*request*/) {
  co_return (co_await sleep_for(1h)).error();
}

void check_not_executed(const error& failure) {
  CAPTURE(failure.message());
  CHECK(failure.attachment<not_executed>() != nullptr);
  CHECK(failure.attachment<handler_error>() == nullptr);
}

void check_unknown(const error& failure) {
  CAPTURE(failure.message());
  CHECK(failure.attachment<not_executed>() == nullptr);
  CHECK(failure.attachment<handler_error>() == nullptr);
}

CONFORMANCE_CASE("a handler's own code reaches its caller, also through a proxy") {
  rpc_client* itself = nullptr;
  rpc_server methods;
  methods.handle("stale", [](rpc_context&, message) -> reply_task {
    co_return error{errc::application}.with_application_code(-70'000).with_cause("old version");
  });
  methods.handle("get",
                 [](rpc_context&, message) -> reply_task { co_return error{errc::not_found}; });
  methods.handle("proxy", [&](rpc_context&, message method) -> reply_task {
    co_return co_await itself->call(method.text());
  });
  auto use = [&](rpc_client& client) -> task<> {
    itself = &client;
    const error stale = error_of(co_await client.call("stale"), errc::application);
    CHECK(stale.application_code() == -70'000);
    CHECK(attached<handler_error>(stale).message == "application error (code -70000): old version");
    CHECK_FALSE(error_of(co_await client.call("get"), errc::not_found).application_code());
    const error passed_on = error_of(co_await client.call("proxy", "stale"), errc::application);
    CHECK(passed_on.application_code() == -70'000);
    // The proxy's handler ran, although the call that it made did not.
    attached<handler_error>(error_of(co_await client.call("proxy", "absent"), errc::unsupported));
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("an error says whether the call can have run") {
  event begun;
  rpc_server methods{{.max_calls = 1}};
  methods.handle("wait", [&](rpc_context& call, message request) {
    begun.set();
    return wait_for_stop(call, std::move(request));
  });
  channel_options small = usual_channel_options();
  small.max_message_bytes = 1000;
  auto queue_then_abort = [&](rpc_client& client) -> task<> {
    must(co_await begun.wait());
    check_not_executed(
        error_of(co_await client.call("echo", "", {.timeout = 1ms}), errc::timed_out));
    client.channel().abort();
    check_not_executed(error_of(co_await client.call("echo"), errc::closed));
  };
  auto use = [&](rpc_client& client) -> task<> {
    check_not_executed(error_of(co_await client.call("absent"), errc::unsupported));
    const std::string too_long(1000, 'x');
    check_not_executed(error_of(co_await client.call("echo", too_long), errc::too_large));
    must(client.status());
    auto both = co_await when_all(client.call("wait"), queue_then_abort(client));
    check_unknown(error_of(std::get<0>(both), errc::closed));
    must_fail(client.status(), errc::closed);
  };
  co_await with_client(methods, use, small);
}

CONFORMANCE_CASE("a client hears that its server drains, and its open call still finishes") {
  event begun;
  event may_answer;
  rpc_server methods{{.max_calls = 1}};
  methods.handle("slow", [&](rpc_context&, message request) -> reply_task {
    begun.set();
    must(co_await may_answer.wait());
    co_return request;
  });
  channel_listener server = co_await listening_for_channels();
  // It waits for the only slot, until the server says that it is stopping.
  auto queue = [&](rpc_client& client) -> task<> {
    check_not_executed(error_of(co_await client.call("slow"), errc::disconnected));
    check_mentions(error_of(client.status(), errc::disconnected), "stopping");
    std::move(client).close_when_idle();
    may_answer.set();
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    auto both = co_await when_all(client.call("slow", "first"), queue(client));
    CHECK(must(std::move(std::get<0>(both))).text() == "first");
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 1h}), begun.wait()), use());
}

CONFORMANCE_CASE("a drain fails only calls that never ran, however busy the connection is") {
  std::size_t ran = 0;
  std::size_t answered = 0;
  event busy;
  rpc_server methods;
  methods.handle("count", [&](rpc_context&, message request) -> reply_task {
    if (++ran == 3000) busy.set();
    co_return request;
  });
  channel_listener server = co_await listening_for_channels();
  auto call_until_refused = [&](rpc_client& client) -> task<> {
    result<message> reply = co_await client.call("count");
    for (; reply; ++answered) reply = co_await client.call("count");
    check_not_executed(error_of(reply, errc::disconnected));
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    std::vector<task<>> callers;
    while (callers.size() < 1000) callers.push_back(call_until_refused(client));
    co_await when_all(std::move(callers));
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 1h}), busy.wait()), use());
  CHECK(answered == ran);
}

CONFORMANCE_CASE("a call that a drain cuts off is not reported as never having run") {
  event begun;
  rpc_server methods;
  methods.handle("wait", [&](rpc_context& call, message request) {
    begun.set();
    return wait_for_stop(call, std::move(request));
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    check_unknown(error_of(co_await client.call("wait"), errc::disconnected));
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 5ms}), begun.wait()), use());
}

CONFORMANCE_CASE("the bytes of a drain and of a handler's code are as documented") {
  event stop;
  rpc_server methods{{.max_calls = 2}};
  methods.handle("wait", wait_for_stop);
  methods.handle("own", [](rpc_context&, message) -> reply_task {
    co_return error{errc::not_found}.with_application_code(258);
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel first_release = co_await greeted(server);
    co_await say(first_release, call_of("own", ""));
    co_await hear(first_release, "04 21 0000 00000100 'not found (code 258)'");

    channel peer = co_await greeted(server, current_client_hello);
    co_await say(peer, call_of("wait", ""));
    co_await say(peer, call_of("own", "", "01000100"));
    co_await hear(peer, "04 21 0200 01000100 02010000 'not found (code 258)'");
    stop.set();
    co_await hear(peer, "06 00 0000 00000000");
    co_await say(peer, call_of("own", "", "01000200"));
    co_await hear(peer, "04 14 0100 01000200 'it is stopping: disconnected'");
    co_await say(peer, "02 000000 00000100");
    co_await hear(peer, "04 01 0000 00000100 'sleep: cancelled'");
    co_await hear(peer, "06 00 0100 00000000");
    must_fail(co_await peer.receive(), errc::end_of_stream);
    must_fail(co_await first_release.receive(), errc::end_of_stream);
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 1h}), stop.wait()), use());
}

CONFORMANCE_CASE("a request goes in parts, and a reply is built in place") {
  rpc_server methods;
  methods.handle("frame", [](rpc_context& call, message request) -> reply_task {
    message reply = message::uninitialized(request.size() + 100);
    reply.writable_bytes()[0] = static_cast<std::byte>(call.grant_count());
    std::ranges::copy(request.bytes(), reply.writable_bytes().begin() + 1);
    reply.remove_suffix(99);
    co_return reply;
  });
  auto use = [&](rpc_client& client) -> task<> {
    const std::vector<std::byte> whole = pattern(300'000, 4);
    const std::array lent{lent_memory{std::span{whole}}};
    for (const std::size_t count : {0U, 1U, 2U, 9U, 10U, 300U}) {
      std::vector<std::span<const std::byte>> parts(count);
      for (std::size_t i = 0; i < count; ++i) parts[i] = std::span{whole}.subspan(i * 1000, 1000);
      const call_options options{.timeout = 1h, .grants = std::span{lent}.first(count % 2)};
      const message reply = must(co_await client.call("frame", parts, options));
      CHECK(reply.bytes()[0] == static_cast<std::byte>(count % 2));
      CHECK(same(reply.bytes().subspan(1), std::span{whole}.first(count * 1000)));
    }
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("an end without RPC's features still makes calls") {
  rpc_server methods;
  auto use = [&](rpc_client& client) -> task<> {
    co_await check_callable(client);
    check_not_executed(error_of(co_await client.open_stream("echo"), errc::unsupported));
    // It can't be told from a handler's own.
    attached<handler_error>(error_of(co_await client.call("absent"), errc::unsupported));
    const scoped_variable misspelt{"ADVERB_RPC_DISABLE", "steams"};
    const log_capture log;
    must_fail(
        co_await rpc_client::connect(client.channel().peer_address(), usual_channel_options()),
        errc::invalid_argument);
  };
  const scoped_variable without{"ADVERB_RPC_DISABLE", "outcomes,streams"};
  co_await with_client(methods, use);
}

}  // namespace
}  // namespace adverb::test
