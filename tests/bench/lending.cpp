// Prints the median time, in nanoseconds, of an empty call, or of one that lends 64 MiB to a
// handler that leaves it alone. Both ends sleep while they wait.
//
// usage: adverb-bench-lending serve ADDRESS
//        adverb-bench-lending run ADDRESS nothing|region|unregistered CALLS

#include <adverb/adverb.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/server.hpp"

namespace {

using adverb::message;
using adverb::result;
using adverb::task;

task<void> serve(std::string address) {
  sample::server_process process;
  adverb::rpc_server methods;
  methods.handle("nothing", [](adverb::rpc_context&, message) -> task<result<message>> {
    co_return message{};
  });
  auto listener = (co_await adverb::channel::listen(address)).value();
  co_await process.run(listener.local_address(), listener.serve(methods));
}

task<void> run(std::string address, std::string what, std::size_t calls) {
  constexpr std::size_t bytes = std::size_t{64} << 20U;
  adverb::rpc_client server = (co_await adverb::rpc_client::connect(address)).value();
  const adverb::region region = server.channel().domain().allocate(bytes).value();
  std::vector<std::byte> unregistered(what == "unregistered" ? bytes : 0);
  const std::array lent{adverb::lent_memory{what == "region" ? region.bytes() : unregistered,
                                            adverb::access::remote_write}};
  adverb::call_options options;
  if (what != "nothing") options.grants = lent;

  std::vector<adverb::duration> times;
  while (times.size() < calls) {
    const adverb::time_point began = adverb::now();
    (co_await server.call("nothing", {}, options)).value();
    times.push_back(adverb::now() - began);
  }
  std::ranges::sort(times);
  fmt::print("{}\n", times.at(calls / 2) / std::chrono::nanoseconds{1});
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  adverb::reactor sleeper{{.wait = adverb::wait_policy::sleep}};
  if (words.size() == 2 && words[0] == "serve") {
    sleeper.run(serve(words[1]));
  } else if (words.size() == 4 && words[0] == "run") {
    sleeper.run(run(words[1], words[2], std::stoul(words[3])));
  } else {
    return 2;
  }
}
