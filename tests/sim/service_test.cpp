#include "cluster.hpp"
#include "trial.hpp"

namespace adverb::test {
namespace {

/// Clients that keep three servers busy, while each server goes down in turn.
class rolling_outage {
 public:
  rolling_outage(trial& run, bool crashes) : run_(run), crashes_(crashes) {
    servers_.options = run.any_channel_options();
    client_options_.channel = run.any_channel_options();
    if (run.one_in(2)) {
      servers_.options.secret = client_options_.channel.secret =
          must(shared_secret::from_text("one"));
    }
    servers_.work_time = 1ms + (8 * run.short_while());
  }

  task<> operator()() { return servers_.during(roll_under_load()); }

 private:
  task<> roll_under_load() {
    auto both = when_all(roll(), several(run_, 2, &rolling_outage::be_client, this));
    co_await both;
  }

  task<> roll() {
    for (const std::string& each : servers_.addresses) {
      co_await wait(1ms + (20 * run_.short_while()));
      const duration downtime = 40 * run_.short_while();
      crashes_ ? run_.world().crash(each, downtime) : run_.world().restart(each, downtime);
      // Mostly until it is back. Otherwise several are down at once.
      while (!run_.one_in(16) && servers_.starts[each] < 2) co_await wait(1ms);
    }
    for (const std::string& each : servers_.addresses) {
      while (servers_.starts[each] < 2) co_await wait(1ms);
    }
    co_await wait(50ms);
    is_over_ = true;
  }

  task<> be_client() {
    reconnecting_client client{servers_.addresses, client_options_};
    co_await several(run_, 8, &rolling_outage::keep_calling, this, &client);
  }

  task<> keep_calling(reconnecting_client* client) {
    while (!is_over_) {
      std::string request = std::to_string(++calls_);
      request.resize(request.size() + (run_.one_in(8) ? run_.any_size() : 0), '.');
      const call_options options{.idempotent = run_.one_in(3)};
      const result<message> reply = co_await client->call("work", request, options);
      const int runs = servers_.runs[request];
      run_.check(runs <= 1 || (options.idempotent && crashes_), "no call runs twice unasked");
      if (reply) {
        run_.check(runs > 0, "a call that succeeds has run");
      } else {
        run_.check(crashes_ && !options.idempotent, reply.error().message());
        run_.check(reply.error().attachment<not_executed>() == nullptr,
                   "a call that was not executed is sent again");
      }
    }
  }

  trial& run_;
  bool crashes_;
  cluster servers_{run_.world(), 3};
  reconnect_options client_options_;
  std::size_t calls_ = 0;
  bool is_over_ = false;
};

template <bool Crashes>
task<> outages(trial& run) {
  rolling_outage play{run, Crashes};
  co_await play();
}

TEST_CASE("a rolling restart under load fails no call, and runs none twice") {
  for_each_seed(outages<false>,
                {"call sent again", "client left a server", "call crossed a server's last word"},
                links::varied);
}

TEST_CASE("rolling crashes fail no idempotent call, and run no other call twice") {
  for_each_seed(outages<true>, {"call sent again", "client left a server"}, links::varied);
}

}  // namespace
}  // namespace adverb::test
