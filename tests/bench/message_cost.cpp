// Plays ping-pong with 64 bytes between two ends on one reactor, so that neither ever spins idle.
// Counting its instructions for two numbers of operations gives the cost of one, at both ends
// together. An operation is a message one way, or a whole call.
//
// usage: adverb-bench-message-cost shm-message|queue-pair-message|shm-call IN_FLIGHT OPERATIONS

#include <adverb/adverb.hpp>

#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "loopback_device.hpp"

namespace {

using adverb::channel;
using adverb::message;
using adverb::result;
using adverb::task;
using payload = std::array<std::byte, 64>;

task<void> ping(channel& end, std::size_t rounds) {
  payload bytes{};
  for (std::size_t round = 0; round < rounds; ++round) {
    const auto sent = co_await end.send(bytes);
    const auto size = co_await end.receive(bytes);
    if (!sent || !size || *size != bytes.size()) std::abort();
  }
}

task<void> pong(channel& end, std::size_t rounds) {
  payload bytes{};
  for (std::size_t round = 0; round < rounds; ++round) {
    const auto size = co_await end.receive(bytes);
    const auto sent = co_await end.send(bytes);
    if (!sent || !size) std::abort();
  }
}

task<void> measure_messages(std::string at, std::size_t in_flight, std::size_t messages) {
  auto listener = (co_await channel::listen(at)).value();
  auto connecting = channel::connect(listener.local_address());
  auto [client, server] = co_await adverb::when_all(std::move(connecting), listener.accept());
  std::vector<task<void>> lanes;
  for (std::size_t lane = 0; lane < in_flight; ++lane) {
    lanes.push_back(ping(client.value(), messages / in_flight / 2));
    lanes.push_back(pong(server.value(), messages / in_flight / 2));
  }
  co_await adverb::when_all(std::move(lanes));
}

task<void> measure_without_device(std::size_t in_flight, std::size_t messages) {
  const std::string at = "tcp://127.0.0.1:0";
  // The channels post receives as they connect, so the device has to be replaced before that.
  adverb::listener listener = (co_await adverb::listen(at)).value();
  const adverb::device builtin =
      (co_await adverb::prepare_connection(listener.local_address())).value().device();
  listener.close();
  bench::replace_data_path(*builtin.native_handle());
  co_await measure_messages(at, in_flight, messages);
  if (bench::sends_delivered() < messages / in_flight) std::abort();
}

task<void> call(adverb::rpc_client& server, std::size_t rounds) {
  const payload request{};
  for (std::size_t round = 0; round < rounds; ++round) {
    const auto reply = co_await server.call("echo", request);
    if (!reply || reply->size() != request.size()) std::abort();
  }
}

task<void> make_calls(std::string to, std::size_t in_flight, std::size_t calls) {
  adverb::rpc_client server = (co_await adverb::rpc_client::connect(to)).value();
  std::vector<task<void>> lanes;
  while (lanes.size() < in_flight) lanes.push_back(call(server, calls / in_flight));
  co_await adverb::when_all(std::move(lanes));
}

task<void> measure_calls(std::string at, std::size_t in_flight, std::size_t calls) {
  adverb::rpc_server methods;
  methods.handle("echo", [](adverb::rpc_context&, message request) -> task<result<message>> {
    co_return request;
  });
  auto listener = (co_await channel::listen(at)).value();
  auto serving = listener.serve(methods);
  co_await adverb::when_any(std::move(serving), make_calls(at, in_flight, calls));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3) return 2;
  const std::size_t in_flight = std::stoul(words[1]);
  const std::size_t operations = std::stoul(words[2]);
  const std::string shm = fmt::format("shm://message-cost-{}", ::getpid());
  if (words[0] == "shm-message") {
    adverb::reactor{}.run(measure_messages(shm, in_flight, operations));
  } else if (words[0] == "queue-pair-message") {
    adverb::reactor{}.run(measure_without_device(in_flight, operations));
  } else if (words[0] == "shm-call") {
    adverb::reactor{}.run(measure_calls(shm, in_flight, operations));
  } else {
    return 2;
  }
}
