#include "net/rpc/calling.hpp"
#include "net/rpc/raw_calls.hpp"
#include "support/rare_state_counts.hpp"

#include <algorithm>
#include <random>
#include <vector>

namespace adverb::test {
namespace {

/// A server whose "block" method suspends for as many ms as its request has bytes, and then replies
/// with a copy of a block.
struct block_server {
  explicit block_server(std::size_t block_bytes) : block(block_bytes) {
    methods.handle("echo", echo_request);
    methods.handle("block", [this](rpc_context& call, message request) -> reply_task {
      ++started;
      if (!call.channel().status()) ++started_for_nobody;
      most_running = std::max(most_running, ++running);
      result<void> waited;
      if (request.size() > 0) waited = co_await sleep_for(request.size() * 1ms);
      --running;
      if (!waited) co_return waited.error();
      ++made;
      co_return message::copy_of(block);
    });
    methods.handle("gate", [this](rpc_context&, message) -> reply_task {
      ++at_gate;
      const result<void> waited = co_await gate.wait();
      if (!waited) co_return waited.error();
      co_return message::copy_of(std::span{block}.first(gate_reply_bytes));
    });
    methods.handle("stated", [this](rpc_context& call, message) -> reply_task {
      result<void> waited = co_await call.reserve_reply(0);
      ++at_gate;
      if (waited) waited = co_await gate.wait();
      if (waited) waited = co_await call.reserve_reply(block.size());
      if (!waited) co_return waited.error();
      ++made;
      co_return message::copy_of(block);
    });
  }

  template <class Use>
  task<> run(Use& use, std::uint64_t budget = serve_options{}.memory_bytes,
             channel_options options = usual_channel_options()) {
    listener = co_await listening_for_channels(options);
    co_await while_serving(listener->serve(methods, {.memory_bytes = budget}), use());
  }

  task<rpc_client> client() const {
    co_return must(
        co_await rpc_client::connect(listener->local_address(), usual_channel_options()));
  }

  /// A client that makes calls, and reads no reply. Once this returns the server has them all.
  task<channel> deaf_client(std::uint32_t calls, std::size_t request_bytes) {
    channel peer = co_await greeted(*listener);
    for (std::uint32_t id = 0; id < calls; ++id) {
      co_await say(peer, call_of("block", std::string(2 * request_bytes, '0'), little(id)));
    }
    must(co_await sleep_for(20ms));
    co_return peer;
  }

  rpc_server methods;
  std::optional<channel_listener> listener;
  std::vector<std::byte> block;
  event gate;
  std::size_t gate_reply_bytes = 0;
  std::size_t at_gate = 0;
  std::size_t started = 0;
  std::size_t started_for_nobody = 0;
  std::size_t running = 0;
  std::size_t most_running = 0;
  std::size_t made = 0;
};

/// Gives each reply's size, so that the client holds none.
task<result<std::size_t>> size_of_reply(task<result<message>> call) {
  const result<message> reply = co_await call;
  if (!reply) co_return reply.error();
  co_return reply->size();
}

task<std::vector<result<std::size_t>>> call_all(rpc_client& client, std::size_t count,
                                                std::string_view method,
                                                std::span<const std::byte> request = {}) {
  std::vector<task<result<std::size_t>>> calls;
  while (calls.size() < count) calls.push_back(size_of_reply(client.call(method, request)));
  return when_all(std::move(calls));
}

std::size_t successes_in(const std::vector<result<std::size_t>>& outcomes) {
  return static_cast<std::size_t>(std::ranges::count_if(outcomes, &result<std::size_t>::has_value));
}

task<> open_gate_at(block_server& server, std::size_t count) {
  co_await eventually([&] { return server.at_gate == count; });
  server.gate.set();
}

CONFORMANCE_CASE("handlers that suspend are held back by the replies that they will make") {
  block_server server{4 * mib};
  auto use = [&]() -> task<> {
    rpc_client client = co_await server.client();
    const std::array<std::byte, 5> pause{};
    must(co_await client.call("block", pause));
    CHECK(successes_in(co_await call_all(client, 200, "block", pause)) == 200);
    CHECK(server.most_running == 17);
  };
  co_await server.run(use);
}

CONFORMANCE_CASE(
    "so are those of a method that has never replied, for a client that does not read") {
  block_server server{4 * mib};
  const rare_state_counts states;
  auto use = [&]() -> task<> {
    channel deaf = co_await server.deaf_client(1000, 5);
    co_await eventually([&] { return server.made == server.started; });
    // Unless the machine stood still for so long that the guess ran out.
    if (states.of("handler outlasted the guess at its reply") == 0) CHECK(server.made <= 50);
    CHECK(server.made < 200);
    deaf.abort();
  };
  co_await server.run(use);
}

CONFORMANCE_CASE("a fresh server keeps a client's only reply when others have filled the budget") {
  block_server server{4 * mib};
  auto use = [&]() -> task<> {
    std::vector<channel> deaf;
    while (deaf.size() < 4) deaf.push_back(co_await server.deaf_client(10, 400));
    // Its reply is made when theirs have filled the budget, and its size was not known before.
    rpc_client client = co_await server.client();
    const std::array<std::byte, 400> pause{};
    must(co_await client.call("block", pause));
    for (channel& each : deaf) each.abort();
  };
  co_await server.run(use, 32 * mib);
}

CONFORMANCE_CASE("handlers that wait for each other all start, whatever their replies are like") {
  block_server server{mib};
  auto use = [&]() -> task<> {
    rpc_client client = co_await server.client();
    auto [unknown, opened] =
        co_await when_all(call_all(client, 4000, "gate"), open_gate_at(server, 4000));
    CHECK(successes_in(unknown) == 4000);

    server.gate_reply_bytes = mib;
    must(co_await client.call("gate"));
    server.gate.reset();
    server.at_gate = 0;
    auto [large, reopened] =
        co_await when_all(call_all(client, 100, "gate"), open_gate_at(server, 100));
    CHECK(successes_in(large) == 100);
  };
  co_await server.run(use);
}

CONFORMANCE_CASE("replies past the budget are refused, unless their handlers reserve room first") {
  block_server server{mib};
  const log_capture log;
  auto use = [&]() -> task<> {
    rpc_client client = co_await server.client();
    server.gate.set();
    must(co_await client.call("gate"));
    server.gate.reset();
    server.gate_reply_bytes = mib;
    auto [surprises, opened] =
        co_await when_all(call_all(client, 100, "gate"), open_gate_at(server, 101));
    CHECK(successes_in(surprises) >= 7);
    CHECK(successes_in(surprises) < 100);
    const error refusal =
        error_of(*std::ranges::find_if_not(surprises, &result<std::size_t>::has_value),
                 errc::out_of_resources);
    CHECK(refusal.message().find("memory_bytes") != std::string::npos);
    CHECK(log.entries.size() == 1);

    server.gate.reset();
    auto [stated, reopened] =
        co_await when_all(call_all(client, 100, "stated"), open_gate_at(server, 201));
    CHECK(successes_in(stated) == 100);
  };
  co_await server.run(use, 16 * mib);
}

CONFORMANCE_CASE("clients that read lose no reply when the budget is tight and the sizes vary") {
  block_server server{2 * mib};
  std::minstd_rand sizes{1};
  server.methods.handle("varied", [&](rpc_context&, message) -> reply_task {
    co_await yield();
    co_return message::copy_of(std::span{server.block}.first(mib + (sizes() % mib)));
  });
  auto visit = [&]() -> task<> {
    rpc_client client = co_await server.client();
    CHECK(successes_in(co_await call_all(client, 40, "varied")) == 40);
  };
  auto use = [&]() -> task<> {
    co_await visit();
    std::vector<task<>> crowd;
    while (crowd.size() < 20) crowd.push_back(visit());
    co_await when_all(std::move(crowd));
  };
  co_await server.run(use, 32 * mib);
}

CONFORMANCE_CASE("clients that don't read their small replies make way too") {
  block_server server{16 * kib};
  const std::vector<std::byte> request(3 * mib);
  channel_options options = usual_channel_options();
  options.connection.grace_period = 200ms;
  options.buffer_bytes = 64 * kib;
  const log_capture log;
  auto use = [&]() -> task<> {
    channel deaf = co_await server.deaf_client(200, 0);
    auto visit = [&]() -> task<> {
      rpc_client client = co_await server.client();
      while (deaf.status()) must(co_await client.call("echo", request));
    };
    // The budget has room for one of their requests, and the overdraft for another.
    co_await when_all(visit(), visit(), visit(), visit());
    CHECK(log.entries.size() == 1);
  };
  co_await server.run(use, 8 * mib, options);
}

CONFORMANCE_CASE("no handler starts for a client that has gone") {
  block_server server{4 * mib};
  auto use = [&]() -> task<> {
    for (const bool in_order : {false, true}) {
      channel deaf = co_await server.deaf_client(1000, 0);
      const std::size_t before = server.started;
      if (in_order) {
        must(co_await deaf.close());
      } else {
        deaf.abort();
      }
      co_await eventually([] { return reactor_counters::current().connections == 0; });
      must(co_await sleep_for(20ms));
      CHECK(server.started <= before + 1);
    }
    CHECK(server.started_for_nobody == 0);
  };
  co_await server.run(use);
}

CONFORMANCE_CASE("clients that don't read share the budget, and make way for one that does") {
  block_server server{mib};
  const log_capture log;
  channel_options options = usual_channel_options();
  options.connection.grace_period = 200ms;
  options.buffer_bytes = 256 * kib;
  auto use = [&]() -> task<> {
    rpc_client bystander = co_await server.client();
    must(co_await bystander.call("block"));
    std::vector<channel> deaf;
    while (deaf.size() < 4) deaf.push_back(co_await server.deaf_client(200, 0));
    // They have 14, 7, 3 and 2 MiB of 28, and none overdraws, as each holds more than it asks for.
    CHECK(server.made <= 1 + 28);
    must(co_await bystander.call("block"));
    CHECK(log.entries.empty());

    while (deaf.size() < 12) deaf.push_back(co_await server.deaf_client(200, 0));
    co_await check_callable(bystander);
    must(co_await bystander.call("block"));
    REQUIRE(log.entries.size() == 1);
    CHECK(log.entries.front() == errc::out_of_resources);
    for (channel& each : deaf) each.abort();
  };
  co_await server.run(use, 32 * mib, options);
}

CONFORMANCE_CASE("large requests wait for room, and one of any size gets in") {
  block_server server{0};
  std::size_t held = 0;
  std::size_t most_held = 0;
  server.methods.handle("hold", [&](rpc_context&, message request) -> reply_task {
    most_held = std::max(most_held, held += request.size());
    must(co_await sleep_for(2ms));
    held -= request.size();
    co_return request;
  });
  const std::vector<std::byte> request(20 * mib);
  auto flood = [&](std::size_t count, std::size_t bytes) -> task<> {
    rpc_client client = co_await server.client();
    auto [large, smaller] =
        co_await when_all(call_all(client, count, "hold", std::span{request}.first(bytes)),
                          call_all(client, count, "hold", std::span{request}.first(bytes / 5)));
    CHECK(successes_in(large) + successes_in(smaller) == 2 * count);
  };
  auto use = [&]() -> task<> {
    co_await when_all(flood(60, mib), flood(60, mib), flood(60, 300 * kib), flood(60, 100 * kib));
    CHECK(most_held <= (8 + 2) * mib);
    co_await when_all(flood(3, 20 * mib), flood(3, 20 * mib), flood(60, mib));
    CHECK(most_held <= (8 + 20 + 8) * mib);
  };
  co_await server.run(use, 8 * mib);
}

CONFORMANCE_CASE("small calls past a client's share are refused, and other clients' are not") {
  block_server server{0};
  auto use = [&]() -> task<> {
    rpc_client greedy = co_await server.client();
    rpc_client modest = co_await server.client();
    auto later = [&]() -> task<> {
      co_await eventually([&] { return server.at_gate >= 500; });
      must_fail(co_await greedy.call("echo"), errc::out_of_resources);
      const std::size_t taken = server.at_gate;
      CHECK(taken <= 550);
      auto [few, opened] =
          co_await when_all(call_all(modest, 100, "gate"), open_gate_at(server, taken + 100));
      CHECK(successes_in(few) == 100);
    };
    server.gate.set();
    must(co_await greedy.call("gate"));
    server.gate.reset();
    server.at_gate = 0;
    auto [many, ended] = co_await when_all(call_all(greedy, 2000, "gate"), later());
    CHECK(successes_in(many) == server.at_gate - 100);
    co_await check_callable(greedy);
  };
  co_await server.run(use, 4 * mib);
}

}  // namespace
}  // namespace adverb::test
