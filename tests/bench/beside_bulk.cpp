// Prints the 99th percentile, in microseconds, of small calls that run beside calls of 64 MiB, on
// the same connection or on a second one to the same server. All options are the default ones.
//
// usage: adverb-bench-beside-bulk serve ADDRESS
//        adverb-bench-beside-bulk run ADDRESS requests|replies|writes same|second SECONDS

#include <adverb/adverb.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/server.hpp"

namespace {

using adverb::message;
using adverb::result;
using adverb::rpc_client;
using adverb::rpc_context;
using adverb::task;

constexpr std::size_t bulk_bytes = std::size_t{64} << 20U;

task<result<message>> write_to_grant(rpc_context& call, message /*request*/) {
  auto& source = call.state<std::optional<adverb::region>>();
  if (!source) {
    source = call.channel().domain().allocate(bulk_bytes).value();
    std::ranges::fill(source->bytes(), std::byte{1});
  }
  const auto written = co_await call.channel().write(*source, call.grant(0));
  if (!written) co_return written.error();
  co_return message{};
}

task<void> serve(std::string address) {
  sample::server_process process;
  const std::vector<std::byte> reply(bulk_bytes, std::byte{1});
  adverb::rpc_server methods;
  methods.handle("echo",
                 [](rpc_context&, message request) -> task<result<message>> { co_return request; });
  methods.handle("requests",
                 [](rpc_context&, message) -> task<result<message>> { co_return message{}; });
  methods.handle("replies", [&reply](rpc_context&, message) -> task<result<message>> {
    co_return message::copy_of(reply);
  });
  methods.handle("writes", write_to_grant);
  auto listener = (co_await adverb::channel::listen(address)).value();
  co_await process.run(listener.local_address(), listener.serve(methods));
}

class experiment {
 public:
  experiment(rpc_client& for_bulk, rpc_client& for_small, std::string method)
      : for_bulk_(for_bulk), for_small_(for_small), method_(std::move(method)) {}

  task<void> call_with_bulk() {
    const std::array lent{adverb::lent_memory{bulk_, adverb::access::remote_write}};
    adverb::call_options options;
    if (method_ == "writes") options.grants = lent;
    const auto request = std::span{bulk_}.first(method_ == "requests" ? bulk_bytes : 0);
    (co_await for_bulk_.call(method_, request, options)).value();
  }

  task<void> operator()(adverb::scope& calls, adverb::duration length) {
    co_await adverb::when_any(repeat_bulk(length), start_small_calls(calls));
  }

  [[nodiscard]] adverb::duration p99() {
    std::ranges::sort(latencies_);
    return latencies_.at(latencies_.size() * 99 / 100);
  }

 private:
  task<void> repeat_bulk(adverb::duration length) {
    for (const auto end = adverb::now() + length; adverb::now() < end;) co_await call_with_bulk();
  }

  /// By the clock. If each waited for the last, a long stall would count as only one slow call.
  task<void> start_small_calls(adverb::scope& calls) {
    while (const auto slept = co_await adverb::sleep_for(std::chrono::milliseconds{1})) {
      calls.spawn(time_small_call());
    }
  }

  task<void> time_small_call() {
    const std::array<std::byte, 64> request{};
    const adverb::time_point began = adverb::now();
    (co_await for_small_.call("echo", request)).value();
    latencies_.push_back(adverb::now() - began);
  }

  rpc_client& for_bulk_;
  rpc_client& for_small_;
  std::string method_;
  std::vector<std::byte> bulk_ = std::vector(bulk_bytes, std::byte{1});
  std::vector<adverb::duration> latencies_;
};

task<void> run(std::string address, std::string method, bool same, adverb::duration length) {
  rpc_client first = (co_await rpc_client::connect(address)).value();
  rpc_client second = (co_await rpc_client::connect(address)).value();
  experiment calls{first, same ? first : second, std::move(method)};
  co_await calls.call_with_bulk();  // A warm-up.
  co_await adverb::with_scope(calls, length);
  fmt::print("{}\n", calls.p99() / std::chrono::microseconds{1});
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "serve") {
    adverb::reactor{}.run(serve(words[1]));
  } else if (words.size() == 5 && words[0] == "run") {
    const std::chrono::seconds length{std::stoi(words[4])};
    adverb::reactor{}.run(run(words[1], words[2], words[3] == "same", length));
  } else {
    return 2;
  }
}
