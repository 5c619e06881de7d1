#include <array>
#include <stdexcept>

#include "perf/trial.hpp"

namespace perf {
namespace {

using adverb::channel;
using adverb::message;
using adverb::result;
using adverb::task;

task<adverb::channel_listener> listen_and_tell(std::string at, channel& control) {
  auto listener = (co_await channel::listen(at)).value();
  (co_await control.send(listener.local_address())).value();
  co_return listener;
}

task<channel> accept_channel(std::string at, channel& control) {
  auto listener = co_await listen_and_tell(at, control);
  co_return (co_await listener.accept()).value();
}

task<void> answer_channel_latency(std::string at, channel& control, trial how) {
  channel client = co_await accept_channel(at, control);
  const adverb::region memory = trial_memory(client.domain(), how);
  while (const auto size = co_await client.receive(memory)) {
    (co_await client.send(memory.slice(0, *size))).value();
  }
}

task<adverb::transport> run_channel_latency(std::string to, trial how, meter& gauge) {
  channel server = (co_await channel::connect(to)).value();
  const adverb::region memory = trial_memory(server.domain(), how);
  const adverb::registered_slice payload = memory.slice(0, how.size);
  gauge.start();
  for (adverb::time_point began = gauge.begin(); gauge.running();
       began = gauge.end_and_begin(began)) {
    (co_await server.send(payload)).value();
    (co_await server.receive(payload)).value();
  }
  gauge.stop();
  co_return server.transport();
}

/// A message that is one byte longer asks how many there were.
task<void> answer_channel_rate(std::string at, channel& control, trial how) {
  channel client = co_await accept_channel(at, control);
  const adverb::region memory = trial_memory(client.domain(), how);
  std::uint64_t count = 0;
  while (const auto size = co_await client.receive(memory)) {
    if (*size != how.size) break;
    ++count;
  }
  const std::string answer = std::to_string(count);
  (co_await client.send(answer)).value();
}

task<adverb::transport> run_channel_rate(std::string to, trial how, meter& gauge) {
  channel server = (co_await channel::connect(to)).value();
  const adverb::region memory = trial_memory(server.domain(), how);
  const auto lane = [&]() -> task<void> {
    for (const adverb::registered_slice payload = memory.slice(0, how.size); gauge.running();) {
      const adverb::time_point began = gauge.begin();
      (co_await server.send(payload)).value();
      gauge.end(began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  (co_await server.send(memory)).value();
  const message confirmed = (co_await server.receive()).value();
  gauge.stop();
  if (confirmed.text() != std::to_string(gauge.operations()))
    throw std::runtime_error{"messages were lost"};
  co_return server.transport();
}

task<void> answer_calls(std::string at, channel& control, trial /*how*/) {
  adverb::rpc_server methods;
  methods.handle("echo",
                 [](adverb::rpc_context& /*call*/, message request) -> task<result<message>> {
                   co_return request;
                 });
  co_await methods(co_await accept_channel(at, control));
}

task<adverb::transport> run_calls(std::string to, trial how, meter& gauge) {
  adverb::rpc_client server = (co_await adverb::rpc_client::connect(to)).value();
  const std::vector<std::byte> request(how.size);
  const auto lane = [&]() -> task<void> {
    while (gauge.running()) {
      const adverb::time_point began = gauge.begin();
      (co_await server.call("echo", request)).value();
      gauge.end(began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  gauge.stop();
  co_return server.channel().transport();
}

}  // namespace

std::span<const test> channel_tests() noexcept {
  static constexpr std::array tests{
      test{"channel_lat", run_channel_latency, answer_channel_latency, 1, true},
      test{"channel_rate", run_channel_rate, answer_channel_rate, 1},
      test{"rpc_lat", run_calls, answer_calls, 1}, test{"rpc_rate", run_calls, answer_calls, 128}};
  return tests;
}

}  // namespace perf
