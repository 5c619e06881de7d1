#include "streaming.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

constexpr std::size_t first_upload_window = std::size_t{32} << 10U;
constexpr std::size_t first_download_window = std::size_t{256} << 10U;

task<> take_bytes(rpc_stream& stream, std::size_t bytes) {
  for (std::size_t taken = 0; taken < bytes;) taken += must(co_await stream.receive()).size();
}

/// Takes as many bytes as the first message says, and then no more.
stream_task read_then_stall(rpc_context& /*call*/, rpc_stream& stream) {
  const message wanted = must(co_await stream.receive());
  co_await take_bytes(stream, std::stoul(std::string{wanted.text()}));
  must(co_await stream.send("stalled"));
  co_return co_await sleep_for(1h);
}

CONFORMANCE_CASE("a stream that is not read holds its first window, and calls go on") {
  std::size_t downloaded = 0;
  std::size_t size = 0;
  rpc_server methods;
  methods.handle_stream(
      "flood", [&](rpc_context&, rpc_stream& stream) { return flood(stream, size, downloaded); });
  auto use = [&](rpc_client& client) -> task<> {
    for (const std::size_t each : {64U, 5000U, 1U << 20U}) {
      size = each;
      downloaded = 0;
      std::size_t uploaded = 0;
      rpc_stream stream = must(co_await client.open_stream("flood"));
      auto settle = [&]() -> task<> {
        co_await eventually(
            [&] { return size == mib || downloaded > first_download_window * 3 / 4; });
        co_await until_steady(client, downloaded);
      };
      co_await when_any(flood(stream, size, uploaded), settle());
      CHECK(downloaded <= first_download_window);
      CHECK(uploaded <= first_upload_window);
      CHECK((uploaded > first_upload_window * 3 / 4) == (size < mib));
    }
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a stream that is no longer read holds no more than its window's limit") {
  std::size_t downloaded = 0;
  rpc_server methods;
  methods.handle_stream(
      "flood", [&](rpc_context&, rpc_stream& stream) { return flood(stream, 10'000, downloaded); });
  methods.handle_stream("stall", read_then_stall);
  auto use = [&](rpc_client& client) -> task<> {
    rpc_stream download = must(co_await client.open_stream("flood", {.window_bytes = mib}));
    co_await take_bytes(download, 20'000'000);
    co_await until_steady(client, downloaded);
    CHECK(downloaded <= 20'000'000 + mib);

    rpc_stream upload = must(co_await client.open_stream("stall"));
    must(co_await upload.send("50000000"));
    std::size_t uploaded = 0;
    auto settle = [&]() -> task<> {
      co_await expect_text(upload, "stalled");
      co_await until_steady(client, uploaded);
    };
    co_await when_any(flood(upload, 10'000, uploaded), settle());
    CHECK(uploaded <= 50'000'000 + rpc_server_options{}.stream_window_bytes);
  };
  co_await with_client(methods, use);
}

CONFORMANCE_CASE("a message that is larger than the window, and the budget, gets through") {
  const rare_state_counts states;
  rpc_server methods;
  methods.handle_stream("mirror", echo_stream);
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    rpc_stream stream = must(co_await client.open_stream("mirror"));
    for (std::size_t seed = 0; seed < 3; ++seed) {
      const std::vector<std::byte> content = pattern(20 * mib, seed);
      must(co_await stream.send(content));
      const message back = must(co_await stream.receive());
      CHECK(same(back.bytes(), content));
    }
    must(co_await stream.close());
  };
  co_await while_serving(server.serve(methods, {.memory_bytes = 4 * mib}), use());
  CHECK(states.of("stream message beyond the window") == 6);
}

CONFORMANCE_CASE("stalled streams stay within the server's budget, and large calls go on") {
  constexpr std::size_t count = 40;
  constexpr std::size_t budget = 16 * mib;
  std::size_t uploaded = 0;
  std::size_t stalled = 0;
  rpc_server methods;
  methods.handle("echo", echo_request);
  methods.handle_stream("stall", read_then_stall);
  channel_listener server = co_await listening_for_channels();
  auto await_stall = [&](rpc_stream& stream) -> task<> {
    co_await expect_text(stream, "stalled");
    ++stalled;
  };
  auto upload = [&](rpc_client& client) -> task<> {
    rpc_stream stream = must(co_await client.open_stream("stall"));
    must(co_await stream.send("2000000"));
    auto both = co_await when_all(flood(stream, 100'000, uploaded), await_stall(stream));
    must_fail(std::get<0>(both), errc::cancelled);
  };
  auto observe = [&](rpc_client& client) -> task<> {
    co_await eventually([&] { return stalled == count; });
    co_await until_steady(client, uploaded);
    CHECK(uploaded - (count * 2'000'000) <= budget / 2);
    const std::vector<std::byte> large = pattern(4 * mib, 1);
    const message reply = must(co_await client.call("echo", large));
    CHECK(same(reply.bytes(), large));
  };
  auto use = [&]() -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    std::vector<task<>> uploads;
    while (uploads.size() < count) uploads.push_back(upload(client));
    auto race = when_any(when_all(std::move(uploads)), observe(client));
    co_await race;
  };
  co_await while_serving(server.serve(methods, {.memory_bytes = budget}), use());
}

CONFORMANCE_CASE("a connection carries thousands of streams, and refuses those beyond its share") {
  const log_capture log;
  rpc_server methods;
  methods.handle_stream("mirror", echo_stream);
  auto open_many = [](channel_listener& server, std::size_t& opened) -> task<> {
    rpc_client client =
        must(co_await rpc_client::connect(server.local_address(), usual_channel_options()));
    std::vector<rpc_stream> streams;
    while (streams.size() < 4096) {
      streams.push_back(must(co_await client.open_stream("mirror")));
      static_cast<void>(co_await streams.back().send("hello"));
    }
    for (rpc_stream& stream : streams) {
      const result<message> back = co_await stream.receive();
      if (!back) attached<not_executed>(error_of(back, errc::out_of_resources));
      opened += back ? 1U : 0U;
    }
  };
  for (const std::uint64_t budget : {serve_options{}.memory_bytes, std::uint64_t{8} * mib}) {
    std::size_t opened = 0;
    channel_listener server = co_await listening_for_channels();
    co_await while_serving(server.serve(methods, {.memory_bytes = budget}),
                           open_many(server, opened));
    if (budget > 8 * mib) {
      CHECK(opened == 4096);
    } else {
      CHECK((opened > 50 && opened < 128));
    }
  }
}

}  // namespace
}  // namespace adverb::test
