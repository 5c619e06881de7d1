#include <array>
#include <optional>
#include <stdexcept>

#include "streaming.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("streams carry messages of every size in order, both ways, beside calls") {
  const std::vector<std::size_t> sizes{0, 1,    2048,    2049, 64,     20'000,
                                       3, 8180, 300'000, 0,    70'000, 5};
  rpc_server methods;
  methods.handle_stream("mirror", echo_stream);
  auto send_all = [&](rpc_stream& stream) -> task<> {
    for (const std::size_t size : sizes) {
      const std::vector<std::byte> content = pattern(size, size);
      const std::span<const std::byte> all = content;
      const std::array parts{all.first(size / 3), all.subspan(size / 3)};
      must(co_await stream.send(parts));
    }
    stream.finish();
    must_fail(co_await stream.send("late"), errc::closed);
  };
  auto receive_all = [&](rpc_stream& stream) -> task<> {
    for (const std::size_t size : sizes) {
      const message got = must(co_await stream.receive());
      CHECK((got.size() == size && holds(got.bytes(), size)));
    }
    must_fail(co_await stream.receive(), errc::end_of_stream);
    must(co_await stream.close());
  };
  auto one_stream = [&](rpc_client& client) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("mirror"));
    co_await when_all(send_all(stream), receive_all(stream), check_callable(client));
  };
  auto use = [&](rpc_client& client) -> task<> {
    co_await when_all(one_stream(client), one_stream(client), one_stream(client));
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("sends that are under way at once keep the order in which they were awaited") {
  const auto size_of = [](std::size_t number) { return number % 7 == 0 ? 40'000 : number; };
  rpc_server methods;
  methods.handle_stream("check", [&](rpc_context&, rpc_stream& stream) -> stream_task {
    for (std::size_t number = 0; number < 100; ++number) {
      const message got = must(co_await stream.receive());
      CHECK((got.size() == size_of(number) && holds(got.bytes(), number)));
    }
    must_fail(co_await stream.receive(), errc::end_of_stream);
    co_return {};
  });
  auto send_one = [&](rpc_stream& stream, std::size_t number) -> task<> {
    const std::vector<std::byte> content = pattern(size_of(number), number);
    if (number == 100) co_return stream.finish();
    must(co_await stream.send(content));
  };
  auto use = [&](rpc_client& client) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("check"));
    std::vector<task<>> sends;
    while (sends.size() <= 100) sends.push_back(send_one(stream, sends.size()));
    co_await when_all(std::move(sends));
    must(co_await stream.close());
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a handler that finishes its direction reads on, and close gives its outcome") {
  rpc_server methods;
  methods.handle_stream("upload", [](rpc_context& call, rpc_stream& stream) -> stream_task {
    CHECK(call.time_left() > 50min);
    must(co_await stream.send("ready"));
    stream.finish();
    const message verdict = must(co_await stream.receive());
    must(co_await stream.close());
    if (verdict.text() == "good") co_return {};
    co_return error{errc::application}.with_application_code(7);
  });
  auto upload = [](rpc_client& client, std::string verdict) -> stream_task {
    rpc_stream stream = must(co_await client.open_stream("upload", {.timeout = 1h}));
    co_await expect_text(stream, "ready");
    must_fail(co_await stream.receive(), errc::end_of_stream);
    must(co_await stream.send(verdict));
    must(co_await stream.send("unread"));
    co_return co_await stream.close();
  };
  auto use = [&](rpc_client& client) -> task<> {
    must(co_await upload(client, "good"));
    CHECK(error_of(co_await upload(client, "bad"), errc::application).application_code() == 7);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE(
    "a handler's failure follows its messages, and never looks like the stream's end") {
  const log_capture log;
  rpc_server methods;
  methods.handle_stream("fail", [](rpc_context&, rpc_stream& stream) -> stream_task {
    const message how = must(co_await stream.receive());
    must(co_await stream.send("one"));
    co_await expect_text(stream, "go on");
    must(co_await stream.send("two"));
    if (how.text() == "throw") throw std::runtime_error{"broken"};
    if (how.text() == "forward") co_return error{errc::end_of_stream};
    if (how.text() == "cancel") co_return error{errc::cancelled};
    if (how.text() == "return") co_return error{errc::not_found};
    if (how.text() == "abort") stream.abort(errc::already_exists);
    const std::vector<std::byte> too_long(5000);
    static_cast<void>(co_await stream.send(too_long));
    co_return {};
  });
  auto check = [](rpc_client& client, std::string how, errc code, bool has_all) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("fail"));
    must(co_await stream.send(how));
    co_await expect_text(stream, "one");
    must(co_await stream.send("go on"));
    result<message> next = co_await stream.receive();
    if (has_all) CHECK(next.has_value());
    if (next) next = co_await stream.receive();
    attached<handler_error>(error_of(next, code));
    must_fail(co_await stream.send("more"), code);
    must_fail(co_await stream.close(), code);
  };
  auto use = [&](rpc_client& client) -> task<> {
    co_await check(client, "return", errc::not_found, true);
    co_await check(client, "forward", errc::aborted, true);
    co_await check(client, "cancel", errc::remote_failure, true);
    co_await check(client, "throw", errc::handler_failed, false);
    co_await check(client, "abort", errc::already_exists, false);
    co_await check(client, "overflow", errc::too_large, false);
  };
  channel_options small = usual_channel_options();
  small.max_message_bytes = 1000;
  co_await with_client(methods, use, small);
}

CONFORMANCE_CASE("however a client gives up, its handler is stopped and sees no end of stream") {
  std::optional<error> seen;
  rpc_server methods{{.max_calls = 1}};
  methods.handle_stream("sink", [&](rpc_context&, rpc_stream& stream) -> stream_task {
    must(co_await stream.send("ready"));
    must_fail(co_await sleep_for(1h), errc::cancelled);
    seen = (co_await stream.receive()).error();
    co_return {};
  });
  auto begin = [&](rpc_client& client) -> task<rpc_stream> {
    seen.reset();
    rpc_stream stream = must(co_await client.open_stream("sink"));
    co_await expect_text(stream, "ready");
    must(co_await stream.send("part"));
    co_return stream;
  };
  auto use = [&](rpc_client& client) -> task<> {
    {
      rpc_stream dropped = co_await begin(client);
      dropped.finish();
    }
    // With one slot, a call gets through only after the handler has returned.
    co_await check_callable(client);
    CHECK(seen == errc::cancelled);

    rpc_stream aborted = co_await begin(client);
    aborted.abort(error{errc::end_of_stream}.with_application_code(3).with_cause("disk full"));
    must_fail(co_await aborted.receive(), errc::aborted);
    co_await check_callable(client);
    CHECK((seen == errc::aborted && seen->application_code() == 3));
    check_mentions(*seen, "disk full");

    rpc_stream blocked = co_await begin(client);
    const std::vector<std::byte> large(mib);
    must_fail(co_await with_timeout(5ms, blocked.send(large)), errc::timed_out);
    blocked.finish();
    must_fail(co_await blocked.close(), errc::aborted);
    co_await check_callable(client);
    CHECK(seen == errc::aborted);

    rpc_stream orphan = co_await begin(client);
    {
      const rpc_client going = std::move(client);
    }
    must_fail(co_await orphan.receive(), errc::closed);
    co_await eventually([&] { return seen.has_value(); });
    CHECK(seen == errc::disconnected);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a deadline ends a stream as timed out, even if its handler returns success") {
  rpc_server methods{{.max_calls = 1}};
  methods.handle_stream("ticks", [](rpc_context&, rpc_stream& stream) -> stream_task {
    for (result<void> slept; slept; slept = co_await sleep_for(1ms))
      static_cast<void>(co_await stream.send("tick"));
    co_return {};
  });
  auto use = [&](rpc_client& client) -> task<> {
    result<rpc_stream> stream = co_await client.open_stream("ticks", {.timeout = 30ms});
    result<void> outcome = stream ? result<void>{} : stream.error();
    if (stream) outcome = co_await stream->close();
    must_fail(outcome, errc::timed_out);

    // This one waits for the slot.
    const rpc_stream holder = must(co_await client.open_stream("ticks"));
    attached<not_executed>(
        error_of(co_await client.open_stream("ticks", {.timeout = 1ms}), errc::timed_out));
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a stopped receive loses nothing, and a stream outlives a client that lets it") {
  rpc_server methods;
  methods.handle_stream("mirror", echo_stream);
  auto use = [&](rpc_client& client) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("mirror"));
    std::move(client).close_when_idle();
    must_fail(co_await with_timeout(1ms, stream.receive()), errc::timed_out);
    must(co_await stream.send("still here"));
    co_await expect_text(stream, "still here");
    must(co_await stream.close());
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a handler that returns early ends its client's sends") {
  rpc_server methods;
  methods.handle_stream("first", [](rpc_context&, rpc_stream& stream) -> stream_task {
    must(co_await stream.receive());
    co_return co_await stream.send("enough");
  });
  auto use = [&](rpc_client& client) -> task<> {
    for (const std::size_t size : {10U, 100'000U}) {
      rpc_stream stream = must(co_await client.open_stream("first"));
      std::size_t bytes = 0;
      must_fail(co_await flood(stream, size, bytes), errc::aborted);
      co_await expect_text(stream, "enough");
      must(co_await stream.close());
    }
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a stream that a drain cuts off is not complete") {
  event begun;
  rpc_server methods;
  methods.handle_stream("watch", [&](rpc_context&, rpc_stream&) -> stream_task {
    begun.set();
    static_cast<void>(co_await sleep_for(1h));
    co_return {};
  });
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    rpc_stream stream = must(co_await client.open_stream("watch"));
    const error cut = error_of(co_await stream.receive(), errc::disconnected);
    CHECK(cut.attachment<not_executed>() == nullptr);
  };
  co_await when_all(when_any(server.serve(methods, {.drain_period = 5ms}), begun.wait()), use());
}

CONFORMANCE_CASE("a method is either a call or a stream, and a wrong opening is refused") {
  rpc_server methods;
  methods.handle_stream("mirror", [](rpc_context& call, rpc_stream& stream) -> stream_task {
    must(co_await call.reserve_reply(0));
    co_return co_await echo_stream(call, stream);
  });
  auto outcome_of = [](rpc_client& client, std::string method) -> stream_task {
    rpc_stream stream = must(co_await client.open_stream(method));
    must(co_await stream.send("early"));
    co_return co_await stream.close();
  };
  auto use = [&](rpc_client& client) -> task<> {
    must(co_await outcome_of(client, "mirror"));
    co_await check_callable(client);
    check_mentions(error_of(co_await client.call("mirror"), errc::unsupported), "use open_stream");
    check_mentions(error_of(co_await outcome_of(client, "echo"), errc::unsupported), "use call");
    attached<not_executed>(error_of(co_await outcome_of(client, "absent"), errc::unsupported));
    must_fail(co_await client.open_stream("mirror", {.window_bytes = 1}), errc::invalid_argument);
    const std::string too_long(256, 'm');
    must_fail(co_await client.open_stream(too_long), errc::too_large);
  };
  co_await with_client(methods, use);
  CHECK(thrown_by([&] { methods.handle_stream("echo", echo_stream); }) == errc::already_exists);
  CHECK(thrown_by([] { const rpc_server none{{.stream_window_bytes = 0}}; }) ==
        errc::invalid_argument);
}

}  // namespace
}  // namespace adverb::test
