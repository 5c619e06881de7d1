#include <array>
#include <stdexcept>
#include <vector>

#include "perf/trial.hpp"

namespace perf {
namespace {

using adverb::channel;
using adverb::message;
using adverb::result;
using adverb::task;

/// Like `trial_memory`, both kinds of memory are one byte longer than a message.
class ordinary_memory {
 public:
  ordinary_memory(const channel& /*user*/, trial how) : bytes_(how.size + 1, std::byte{1}) {}
  std::span<std::byte> first(std::size_t size) { return std::span{bytes_}.first(size); }

 private:
  std::vector<std::byte> bytes_;
};

class registered_memory {
 public:
  registered_memory(const channel& user, trial how)
      : region_(trial_memory(user.domain(), how).value()) {}
  [[nodiscard]] adverb::registered_slice first(std::size_t size) const {
    return region_.slice(0, size);
  }

 private:
  adverb::region region_;
};

/// In a template, g++ 12 can't compile `(co_await x).value()`.
template <class T>
T value_of(result<T>&& outcome) {
  return std::move(outcome).value();
}

task<result<channel>> accept_channel(arrival peer) {
  if (channel* const accepted = std::get_if<channel>(&peer)) co_return std::move(*accepted);
  auto accepting = channel::accept(std::get<adverb::connection_request>(std::move(peer)));
  co_return co_await accepting;
}

task<result<channel>> connect_channel(const destination& to) {
  const adverb::channel_options options = to.channel_options();
  co_return co_await channel::connect(to.address, options);
}

template <class Memory>
task<result<void>> answer_channel_latency(arrival peer, trial how) {
  ADVERB_CO_TRY(channel client, co_await accept_channel(std::move(peer)));
  Memory memory{client, how};
  const auto whole = memory.first(how.size + 1);
  while (const auto size = co_await client.receive(whole)) {
    ADVERB_CO_TRY(co_await client.send(memory.first(*size)));
  }
  co_return {};
}

template <class Memory>
task<result<adverb::transport>> run_channel_latency(const destination& to, trial how,
                                                    meter& gauge) {
  ADVERB_CO_TRY(channel server, co_await connect_channel(to));
  Memory memory{server, how};
  const auto payload = memory.first(how.size);
  gauge.start();
  for (adverb::time_point began = gauge.begin(); gauge.running();
       began = gauge.end_and_begin(began)) {
    ADVERB_CO_TRY(co_await server.send(payload));
    ADVERB_CO_TRY(co_await server.receive(payload));
  }
  gauge.stop();
  co_return server.transport();
}

/// Counts messages. The client asks for the count with a message that is one byte longer.
template <class Memory>
task<result<void>> answer_channel_rate(arrival peer, trial how) {
  ADVERB_CO_TRY(channel client, co_await accept_channel(std::move(peer)));
  Memory memory{client, how};
  const auto whole = memory.first(how.size + 1);
  std::uint64_t count = 0;
  while (const auto size = co_await client.receive(whole)) {
    if (*size != how.size) break;
    ++count;
  }
  const std::string answer = std::to_string(count);
  ADVERB_CO_TRY(co_await client.send(answer));
  co_return {};
}

template <class Memory>
task<result<adverb::transport>> run_channel_rate(const destination& to, trial how, meter& gauge) {
  ADVERB_CO_TRY(channel server, co_await connect_channel(to));
  Memory memory{server, how};
  const auto lane = [&]() -> task<void> {
    for (const auto payload = memory.first(how.size); gauge.running();) {
      const adverb::time_point began = gauge.begin();
      value_of(co_await server.send(payload));
      gauge.end(began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  ADVERB_CO_TRY(co_await server.send(memory.first(how.size + 1)));
  ADVERB_CO_TRY(const message confirmed, co_await server.receive());
  gauge.stop();
  if (confirmed.text() != std::to_string(gauge.operations()))
    throw std::runtime_error{"messages were lost"};
  co_return server.transport();
}

/// Answers the end of the stream with the number of its messages.
task<result<void>> count_messages(adverb::rpc_context& /*call*/, adverb::rpc_stream& stream) {
  for (std::uint64_t count = 0;; ++count) {
    const result<message> next = co_await stream.receive();
    if (next) continue;
    if (next != adverb::errc::end_of_stream) co_return next.error();
    const std::string answer = std::to_string(count);
    co_return co_await stream.send(answer);
  }
}

adverb::rpc_server trial_methods() {
  adverb::rpc_server methods;
  methods.handle("echo",
                 [](adverb::rpc_context& /*call*/, message request) -> task<result<message>> {
                   co_return request;
                 });
  methods.handle_stream("count", count_messages);
  return methods;
}

task<result<void>> answer_calls(arrival peer, trial /*how*/) {
  // All trials share one server, so that its limits apply to their total.
  static const adverb::rpc_server methods = trial_methods();
  ADVERB_CO_TRY(channel client, co_await accept_channel(std::move(peer)));
  co_await methods(std::move(client));
  co_return {};
}

task<result<adverb::transport>> run_calls(const destination& to, trial how, meter& gauge) {
  const adverb::channel_options options = to.channel_options();
  ADVERB_CO_TRY(adverb::rpc_client server,
                co_await adverb::rpc_client::connect(to.address, options));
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

task<result<adverb::transport>> run_stream_rate(const destination& to, trial how, meter& gauge) {
  const adverb::channel_options options = to.channel_options();
  ADVERB_CO_TRY(adverb::rpc_client server,
                co_await adverb::rpc_client::connect(to.address, options));
  ADVERB_CO_TRY(adverb::rpc_stream stream, co_await server.open_stream("count"));
  const std::vector<std::byte> payload(how.size, std::byte{1});
  const auto lane = [&]() -> task<void> {
    while (gauge.running()) {
      const adverb::time_point began = gauge.begin();
      (co_await stream.send(payload)).value();
      gauge.end(began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  stream.finish();
  ADVERB_CO_TRY(const message confirmed, co_await stream.receive());
  gauge.stop();
  if (confirmed.text() != std::to_string(gauge.operations()))
    throw std::runtime_error{"messages were lost"};
  ADVERB_CO_TRY(co_await stream.close());
  co_return server.channel().transport();
}

}  // namespace

std::span<const test> channel_tests() noexcept {
  static constexpr std::array tests{
      test{"channel_lat", ordinary, run_channel_latency<ordinary_memory>,
           answer_channel_latency<ordinary_memory>, 1, true},
      test{"channel_lat", registered, run_channel_latency<registered_memory>,
           answer_channel_latency<registered_memory>, 1, true},
      test{"channel_rate", ordinary, run_channel_rate<ordinary_memory>,
           answer_channel_rate<ordinary_memory>, 1},
      test{"channel_rate", registered, run_channel_rate<registered_memory>,
           answer_channel_rate<registered_memory>, 1},
      test{"rpc_lat", ordinary, run_calls, answer_calls, 1},
      test{"rpc_rate", ordinary, run_calls, answer_calls, 128},
      test{"stream_rate", ordinary, run_stream_rate, answer_calls, 1}};
  return tests;
}

}  // namespace perf
