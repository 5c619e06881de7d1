#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/channel_pair.hpp"

namespace adverb::test {

inline task<> wait(duration length) { must(co_await sleep_for(length)); }

/// Nodes sim://s0, sim://s1 and so on, each of which serves at its own address.
///
/// "work" takes a text of the test's choice, and gives the server's address after `work_time`.
class cluster : adverb::detail::pinned {
 public:
  cluster(simulation& world, std::size_t size) : world_(world) {
    while (addresses.size() < size) addresses.push_back(fmt::format("sim://s{}", addresses.size()));
  }

  /// Runs the nodes while `use` does.
  task<> during(task<> use) {
    std::vector<task<>> nodes;
    nodes.reserve(addresses.size());
    for (const std::string& each : addresses) {
      nodes.push_back(world_.run_node(each, [this, &each] { return serve(each); }));
    }
    const auto race = co_await when_any(once_listening(std::move(use)), when_all(std::move(nodes)));
    CHECK(race.winner == 0);
  }

  std::vector<std::string> addresses;
  duration work_time = 1ms;
  channel_options options;
  serve_options serving;
  /// How often the handler has begun for each request.
  std::map<std::string, int, std::less<>> runs;
  std::map<std::string, int> starts;
  std::string latest_peer;

 private:
  static task<> once_listening(task<> use) {
    co_await wait(1ms);
    task<> work = std::move(use);
    co_await work;
  }

  task<> serve(const std::string& address) {
    ++starts[address];
    rpc_server methods;
    methods.handle("work", [this, &address](rpc_context& call, message request) {
      latest_peer = call.peer_address();
      ++runs[std::string{request.text()}];
      return work(address);
    });
    methods.handle("fail", [this](rpc_context&, message) -> task<result<message>> {
      ++runs["fail"];
      co_return error{errc::disconnected};
    });
    methods.handle_stream("idle", [](rpc_context&, rpc_stream&) -> task<result<void>> {
      co_return co_await sleep_for(1h);
    });
    channel_listener door = (co_await channel::listen(address, options)).value();
    (co_await door.serve(methods, serving)).value();
  }

  task<result<message>> work(const std::string& address) const {
    const result<void> worked = co_await sleep_for(work_time);
    if (!worked) co_return worked.error();
    co_return message::copy_of(address);
  }

  simulation& world_;
};

}  // namespace adverb::test
