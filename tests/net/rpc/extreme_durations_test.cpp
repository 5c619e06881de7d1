#include "calling.hpp"

namespace adverb::test {
namespace {

constexpr auto for_ever = std::chrono::seconds::max();
constexpr auto long_ago = std::chrono::seconds::min();

channel_options endlessly_patient() {
  channel_options options = usual_channel_options();
  options.retry_for = for_ever;
  options.connection.timeout = for_ever;
  options.connection.grace_period = for_ever;
  return options;
}

CONFORMANCE_CASE("calls work with every limit at for ever, and time out at one long past") {
  std::optional<duration> left;
  rpc_server methods;
  methods.handle("wait", [&](rpc_context& call, message request) -> reply_task {
    left = call.time_left();
    const duration nap = request.text().empty() ? 1h : 1ms;
    const result<void> slept = co_await sleep_for(nap);
    if (!slept) co_return slept.error();
    co_return request;
  });
  auto use = [&](rpc_client& client) -> task<> {
    must(co_await client.call("wait", "briefly", {.timeout = for_ever}));
    CHECK((left > std::chrono::years{200}));
    std::array<std::byte, 8> bytes{};
    const lent_memory lent{bytes, access::remote_write};
    // The grace period is what bounds the wait for the grant.
    must_fail(co_await client.call("wait", {}, {.timeout = 5ms, .grants = {&lent, 1}}),
              errc::timed_out);
    must_fail(co_await client.call("wait", {}, {.timeout = long_ago}), errc::timed_out);
    co_await check_callable(client);
  };
  co_await with_client(methods, use, endlessly_patient());
}

CONFORMANCE_CASE("a queue pair takes an ACK timeout of for ever") {
  queue_pair_options options = usual_options();
  options.ack_timeout = for_ever;
  connection link = co_await connected(8, options);
  co_await check_alive(link);
}

CONFORMANCE_CASE("a server's handlers get a drain period of for ever, or none at one long past") {
  for (const auto period : {for_ever, long_ago}) {
    channel_listener server = co_await listening_for_channels();
    event started;
    result<void> slept;
    const duration nap = period == for_ever ? duration{20ms} : duration{1h};
    auto handler = [&](channel /*peer*/) -> task<> {
      started.set();
      slept = co_await sleep_for(nap);
    };
    std::optional<channel> client;
    auto use = [&]() -> task<> {
      client = must(co_await channel::connect(server.local_address(), usual_channel_options()));
      must(co_await started.wait());
    };
    co_await while_serving(server.serve(handler, {.drain_period = period}), use());
    CHECK(slept.has_value() == (period == for_ever));
  }
}

TASK_TEST_CASE("an extreme duration outside an option's range is refused by the option's name") {
  const auto refuses = [](channel_options options, std::string_view name) -> task<> {
    const result<channel> made = co_await channel::connect("tcp://127.0.0.1:1", options);
    check_mentions(error_of(made, errc::invalid_argument), name);
  };
  // The last would wrap around to a second.
  for (const auto limit : {for_ever, long_ago, std::chrono::seconds{(1LL << 55U) + 1}}) {
    co_await refuses({.liveness_limit = limit}, "liveness_limit");
  }
  co_await refuses({.retry_for = long_ago}, "retry_for");
  co_await refuses({.connection = {.timeout = long_ago}}, "timeout");
  co_await refuses({.connection = {.grace_period = long_ago}}, "grace_period");
  co_await refuses({.connection = {.ack_timeout = long_ago}}, "ack_timeout");
}

task<result<void>> connect_in_simulation() {
  channel_listener server = must(co_await channel::listen("sim://server"));
  const auto both =
      co_await when_all(channel::connect("sim://server"), with_timeout(1min, server.accept()));
  if (!std::get<0>(both)) co_return std::get<0>(both).error();
  co_return {};
}

TEST_CASE("a simulation takes delays and partitions of for ever, and negative ones as none") {
  for (const auto length : {for_ever, long_ago}) {
    const auto check = [&](simulation& world) {
      const result<void> connected = world.run(connect_in_simulation());
      CHECK((length == for_ever ? connected == errc::timed_out : connected.has_value()));
    };
    for (const std::uint64_t rate : {0U, 1'000'000U}) {
      simulation world{{.longest_delay = length, .time_limit = for_ever, .bytes_per_second = rate}};
      check(world);
    }
    {
      simulation world{{.faults = {.partition = 1, .longest_partition = length}}};
      check(world);
    }
    simulation world;
    world.partition("sim://server", length);
    check(world);
  }
}

task<> sleep_to_the_end_of_time() {
  static_cast<void>(co_await sleep_for(time_point::max() - now() - 1ns));
}

TEST_CASE("a simulation's clock does not run to where it would overflow") {
  simulation world{{.time_limit = for_ever}};
  CHECK((thrown_by([&] { world.run(sleep_to_the_end_of_time()); }) == errc::timed_out));
}

}  // namespace
}  // namespace adverb::test
