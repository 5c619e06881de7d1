#include "raw_calls.hpp"

namespace adverb::test {
namespace {

/// A server whose methods count their calls. Each `large` method replies with `reply_bytes`, unless
/// its request is over 4 KiB. "mark" shows that all before it was read, and sends nothing.
struct counting_server {
  explicit counting_server(std::size_t reply_bytes, std::size_t large_methods = 1)
      : reply(reply_bytes) {
    for (std::size_t i = 0; i < large_methods; ++i) {
      methods.handle(fmt::format("large{}", i),
                     [this](rpc_context&, message request) -> reply_task {
                       const bool small = request.size() > 4096;
                       ++(small ? small_replies : large_replies);
                       if (small) co_return message{};
                       co_return message::copy_of(reply);
                     });
    }
    methods.handle("mark", [this](rpc_context&, message) -> reply_task {
      ++marks;
      co_return (co_await sleep_for(1h)).error();
    });
  }

  /// The call's id is the number of calls before it.
  task<> call(channel& peer, std::string method, std::size_t request_bytes = 0) {
    co_await say(peer, call_of(method, std::string(2 * request_bytes, '0'), little(calls++)));
  }

  task<> catch_up(channel& peer) {
    const std::size_t before = marks;
    co_await call(peer, "mark");
    co_await eventually([&] { return marks > before; });
  }

  rpc_server methods;
  std::vector<std::byte> reply;
  std::uint32_t calls = 0;
  std::size_t large_replies = 0;
  std::size_t small_replies = 0;
  std::size_t marks = 0;
};

CONFORMANCE_CASE("unsent replies hold back only the calls that are like theirs, until they go") {
  counting_server counts{16 * mib};
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel peer = co_await greeted(server);
    for (int i = 0; i < 8; ++i) co_await counts.call(peer, "large0");
    co_await counts.call(peer, "large0", 5000);
    co_await counts.catch_up(peer);
    CHECK(counts.large_replies == 5);
    CHECK(counts.small_replies == 1);

    for (int i = 0; i < 9; ++i) must(co_await peer.receive());
    CHECK(counts.large_replies == 8);
    peer.abort();
  };
  co_await while_serving(server.serve(counts.methods), use());
}

CONFORMANCE_CASE("unsent replies are bounded over all methods, and a method with none still runs") {
  counting_server counts{16 * mib, 5};
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel peer = co_await greeted(server);
    for (int i = 0; i < 25; ++i) co_await counts.call(peer, fmt::format("large{}", i / 5));
    co_await counts.catch_up(peer);
    // The 17th passes 256 MiB, and then the last method has its first.
    CHECK(counts.large_replies == 18);
    peer.abort();
  };
  co_await while_serving(server.serve(counts.methods), use());
}

CONFORMANCE_CASE("a cancel stops a large reply on its way, or a call that is held back") {
  counting_server counts{32 * mib};
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel peer = co_await greeted(server);
    constexpr std::uint32_t count = 6;
    std::string cancels;
    for (std::uint32_t id = 0; id < count; ++id) {
      co_await counts.call(peer, "large0");
      cancels += "02 000000 " + little(id);
    }
    co_await say(peer, cancels);
    co_await counts.catch_up(peer);
    for (std::uint32_t i = 0; i < count; ++i) {
      const message answer = must(co_await peer.receive());
      CHECK(to_hex(answer.bytes().first(2)) == to_hex(from_hex("04 01")));
    }
    CHECK(counts.large_replies == count - 1);
    peer.abort();
  };
  co_await while_serving(server.serve(counts.methods), use());
}

CONFORMANCE_CASE("calls of 1 MiB each way take few page faults in steady state") {
  if (!memory_is_measurable) co_return skip("a sanitizer has memory of its own");
  constexpr std::size_t lanes = 16;
  constexpr std::size_t rounds = 32;
  const std::vector<std::byte> request = pattern(mib, 1);
  auto lane = [&](rpc_client& client) -> task<> {
    for (std::size_t i = 0; i < rounds; ++i) must(co_await client.call("echo", request));
  };
  std::size_t faults = 0;
  auto use = [&](rpc_client& client) -> task<> {
    // The first pass warms up.
    for (int pass = 0; pass < 2; ++pass) {
      const std::size_t before = page_faults();
      std::vector<task<>> all;
      while (all.size() < lanes) all.push_back(lane(client));
      co_await when_all(std::move(all));
      faults = page_faults() - before;
    }
  };
  rpc_server methods;
  co_await with_client(methods, use);
  CHECK(faults < 10 * lanes * rounds);
}

}  // namespace
}  // namespace adverb::test
