#include <deque>

#include "limits.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a server out of descriptors tells each client, logs it once, and recovers") {
  for (const std::string& at : addresses_under_test()) {
    CAPTURE(at);
    const running_server server = co_await start_echo_server(at);
    set_limit(server.program.id(), RLIMIT_NOFILE, descriptors_of(server.program) + 10);
    std::deque<channel> clients;
    for (int refusals = 0; refusals < 4;) {
      result<channel> client = co_await channel::connect(server.address, usual_channel_options());
      if (client) {
        clients.push_back(std::move(*client));
        REQUIRE(clients.size() <= 10);
        continue;
      }
      must_lack(client, "at the listener, the limit on open files, RLIMIT_NOFILE");
      check_mentions(client.error(), "ulimit -n");
      ++refusals;
    }
    must_lack(co_await connect(server.address, usual_options()), "RLIMIT_NOFILE");
    REQUIRE_FALSE(clients.empty());
    for (channel& client : clients) co_await check_echoed(client);
    CHECK_MESSAGE(lines_with(server.program.errors(), "open files, RLIMIT_NOFILE") == 1,
                  server.program.errors());

    channel_options patient = usual_channel_options();
    patient.retry_for = 100s;
    auto leave = [&]() -> task<> {
      must(co_await sleep_for(30ms));
      clients.clear();
    };
    auto both = co_await when_all(channel::connect(server.address, patient), leave());
    channel late = must(std::move(std::get<0>(both)));
    co_await check_echoed(late);
  }
}

/// Calls `attempt` with room for no descriptor, then for one more each time, until it succeeds.
template <class Attempt>
task<> check_with_ever_more_room(Attempt& attempt) {
  const auto lowest_free = static_cast<rlim_t>(file_descriptor{::dup(STDIN_FILENO)}.get());
  for (rlim_t room = 0;; ++room) {
    CAPTURE(room);
    const descriptor_limit tight{lowest_free + room};
    const auto outcome = co_await attempt();
    if (outcome) {
      CHECK(room > 0);
      co_return;
    }
    must_lack(outcome, fmt::format("RLIMIT_NOFILE, is {}", lowest_free + room));
  }
}

CONFORMANCE_CASE("whichever descriptor a connect or a listen lacks, it names the limit") {
  for (const std::string& at : addresses_under_test()) {
    CAPTURE(at);
    auto open_listener = [&] { return listen(at, usual_options()); };
    co_await check_with_ever_more_room(open_listener);
    const running_server server = co_await start_echo_server(at);
    auto open_channel = [&] { return channel::connect(server.address, usual_channel_options()); };
    co_await check_with_ever_more_room(open_channel);
  }
}

TASK_TEST_CASE("a name that can't be looked up for want of a descriptor is not unknown") {
  auto open_listener = [] { return listen("tcp://localhost:0"); };
  co_await check_with_ever_more_room(open_listener);
}

}  // namespace
}  // namespace adverb::test
