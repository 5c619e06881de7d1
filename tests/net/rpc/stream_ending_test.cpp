#include "streaming.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("sends that wait on a handler's stream fail when its connection ends") {
  rpc_stream* served = nullptr;
  rpc_server methods;
  methods.handle_stream("subscribe", [&](rpc_context&, rpc_stream& stream) -> stream_task {
    served = &stream;
    co_return co_await sleep_for(1h);
  });
  const std::vector<std::byte> large = pattern(300'000, 1);
  auto publish = [&]() -> task<> {
    must_fail(co_await served->send(large), {errc::disconnected, errc::closed});
  };
  auto hang_up = [](rpc_client& client) -> task<> {
    co_await check_callable(client);
    client.channel().abort();
  };
  auto use = [&](rpc_client& client) -> task<> {
    const rpc_stream unread = must(co_await client.open_stream("subscribe"));
    co_await eventually([&] { return served != nullptr; });
    std::vector<task<>> all;
    while (all.size() < 50) all.push_back(publish());
    all.push_back(hang_up(client));
    co_await when_all(std::move(all));
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a stream that is aborted with another call's error has still been executed") {
  rpc_server methods;
  methods.handle_stream("echo_stream", echo_stream);
  auto use = [&](rpc_client& client) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("echo_stream"));
    must(co_await stream.send("begun"));
    co_await expect_text(stream, "begun");
    stream.abort(error_of(co_await client.call("absent"), errc::unsupported));
    const error failure = error_of(co_await stream.close(), errc::unsupported);
    CHECK(failure.attachment<not_executed>() == nullptr);
  };
  co_await with_client(methods, use);
}

}  // namespace
}  // namespace adverb::test
