#include <algorithm>
#include <deque>

#include "kv/client.hpp"
#include "kv/methods.hpp"
#include "party.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// Keys with one writing coroutine each, so that their values have an order, and racing readers.
class shoppers {
 public:
  explicit shoppers(trial& run) : run_(run) {}

  task<> visit() {
    party connection{run_};
    std::optional<kv::client> client = if_any(
        co_await connection.finish(kv::client::connect("sim://server", run_.any_channel_options()),
                                   connection.late_handshake()));
    if (!client) co_return;
    auto all = when_all(several(run_, 2, &shoppers::write, this, std::ref(connection), &*client),
                        several(run_, 3, &shoppers::read, this, std::ref(connection), &*client),
                        abort_if_doomed(connection, *client));
    co_await all;
  }

 private:
  struct key_history {
    std::vector<std::string> values{""};  ///< Empty stands for a missing key.
    std::size_t acknowledged = 0;
  };

  /// A client must outlive its operations, so its connection is what goes.
  static task<> abort_if_doomed(party& connection, kv::client& client) {
    const bool doomed = co_await connection.meets_its_doom();
    if (doomed) client.channel().abort();
  }

  task<> write(party& connection, kv::client* client) {
    const std::string key = fmt::to_string(keys_.size());
    key_history& history = keys_.emplace_back();
    for (std::uint64_t left = run_.below(16); left > 0; --left) {
      std::string value;
      for (std::uint64_t words = run_.below(4) * (run_.one_in(8) ? 200 : 3); words > 0; --words)
        value += fmt::format("{}:{:04} ", key, history.values.size());
      history.values.push_back(value);
      bool done = false;
      if (value.empty()) {
        done = (co_await connection.attempt(client->del(key))).has_value();
      } else {
        done = (co_await connection.attempt(client->set(key, value))).has_value();
      }
      if (done) history.acknowledged = history.values.size() - 1;
    }
  }

  task<> read(party& connection, kv::client* client) {
    for (std::uint64_t left = run_.below(16); left > 0; --left) {
      const std::size_t index = run_.below(keys_.size());
      const auto oldest = static_cast<std::ptrdiff_t>(keys_[index].acknowledged);
      const std::string key = fmt::to_string(index);
      std::string value;
      const result<bool> found = co_await connection.attempt(client->get(key, value));
      const std::vector<std::string>& values = keys_[index].values;
      run_.check(!found || std::find(values.begin() + oldest, values.end(), value) != values.end(),
                 "a GET gives a whole value of its key, no older than the last acknowledged");
    }
  }

  trial& run_;
  std::deque<key_history> keys_{1};
};

task<> shopping(trial& run) {
  std::optional<kv::store> data;
  while (thrown_by([&] { data.emplace(run.domain(), 128 * kib, run.below(UINT64_MAX)); })) {
  }
  const rpc_server methods = kv::methods_of(*data);
  shoppers crowd{run};
  co_await serving(run, methods, several(run, 3, &shoppers::visit, &crowd));
}

TEST_CASE("the store keeps its promises for every seed") {
  for_each_seed(shopping, {"CQE overtook an earlier one", "pending request withdrawn",
                           "posted request stopping", "requests wait for room", "call cancelled",
                           "reply to an abandoned call"});
}

}  // namespace
}  // namespace adverb::test
