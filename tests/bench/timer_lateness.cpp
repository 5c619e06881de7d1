// Prints the worst lateness, in microseconds, of a 1 ms timer on a reactor that has both ends of
// some work. Run it under the NIC shim, to slow every verb that is slow on a NIC.
//
// usage: adverb-bench-timer-lateness HOST idle|connects|grants|tensors

#include <adverb/adverb.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using adverb::message;
using adverb::result;
using adverb::task;

constexpr int rounds = 5;

task<void> tick(adverb::duration& worst) {
  for (;;) {
    const adverb::time_point due = adverb::now() + 1ms;
    const result<void> slept = co_await adverb::sleep_for(1ms);
    if (!slept) co_return;
    worst = std::max(worst, adverb::now() - due);
  }
}

/// Runs `work` once to touch all of its code, and then beside the timer.
template <class Work>
task<void> measure(const Work& work, adverb::duration& worst) {
  co_await work();
  for (int round = 0; round < rounds; ++round) co_await adverb::when_any(work(), tick(worst));
}

task<void> call(std::string address, std::string what, adverb::duration& worst) {
  adverb::rpc_client server = (co_await adverb::rpc_client::connect(address)).value();
  const adverb::region region =
      (co_await server.channel().domain().allocate_async(16U << 20U)).value();
  std::vector<std::byte> unregistered(region.size());
  const std::array lent{adverb::lent_memory{region}, adverb::lent_memory{unregistered}};

  const auto work = [&]() -> task<void> {
    if (what == "idle") co_return (co_await adverb::sleep_for(1s)).value();
    if (what == "grants") {
      (co_await server.call("nothing", {}, {.grants = lent})).value();
      co_return;
    }
    adverb::rpc_client visitor = (co_await adverb::rpc_client::connect(address)).value();
    (co_await visitor.call("nothing")).value();
    (co_await visitor.channel().close()).value();
  };
  co_await measure(work, worst);
}

task<void> consume(std::string address, adverb::rendezvous& producer, adverb::duration& worst) {
  auto consumer = (co_await adverb::rendezvous_client::connect(address)).value();
  const std::vector<std::byte> tensor(64U << 20U, std::byte{1});
  std::vector<std::byte> copy(tensor.size());
  const auto work = [&]() -> task<void> {
    auto [provided, received] =
        co_await adverb::when_all(producer.provide("x", tensor), consumer.recv_buf("x", copy));
    provided.value();
    received.value();
  };
  co_await measure(work, worst);
}

task<void> run(std::string at, std::string what) {
  const adverb::channel_options options{.connection = {.transports = {adverb::transport::rdma}}};
  auto listener = (co_await adverb::channel::listen(at, options)).value();
  adverb::duration worst{};
  if (what == "tensors") {
    adverb::rendezvous producer;
    co_await adverb::when_any(listener.serve(producer),
                              consume(listener.local_address(), producer, worst));
  } else {
    adverb::rpc_server methods;
    methods.handle("nothing", [](adverb::rpc_context&, message) -> task<result<message>> {
      co_return message{};
    });
    co_await adverb::when_any(listener.serve(methods), call(listener.local_address(), what, worst));
  }
  fmt::print("{}\n", worst / 1us);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 2) return 2;
  adverb::reactor sleeper{{.wait = adverb::wait_policy::sleep}};
  sleeper.run(run(words[0] + ":0", words[1]));
}
