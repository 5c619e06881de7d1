#include <random>
#include <set>

#include "served_store.hpp"

namespace adverb::test {
namespace {

/// One operation on one key, with the moments at which it began and ended.
struct recorded {
  std::uint64_t began = 0;
  std::uint64_t ended = 0;
  bool writes = false;
  std::string value;  ///< Written or seen. Empty stands for a missing key.
};

/// Each client's operations, in its order.
using history = std::vector<std::vector<recorded>>;

/// Searches for an order that respects real time, in which each read sees the last write.
bool is_linearizable(const history& clients) {
  using state = std::pair<std::vector<std::size_t>, std::string_view>;
  std::vector<state> open{{std::vector<std::size_t>(clients.size()), ""}};
  std::set<state> seen;
  while (!open.empty()) {
    const auto [done, value] = open.back();
    open.pop_back();
    std::uint64_t first_end = UINT64_MAX;
    for (std::size_t i = 0; i < clients.size(); ++i) {
      if (done[i] < clients[i].size()) first_end = std::min(first_end, clients[i][done[i]].ended);
    }
    if (first_end == UINT64_MAX) return true;
    for (std::size_t i = 0; i < clients.size(); ++i) {
      if (done[i] == clients[i].size()) continue;
      const recorded& next = clients[i][done[i]];
      if (next.began > first_end || (!next.writes && next.value != value)) continue;
      state after{done, next.value};
      ++after.first[i];
      if (seen.insert(after).second) open.push_back(after);
    }
  }
  return false;
}

/// Writers and readers on a few keys, whose values change size so that memory is reused.
class contest {
 public:
  static task<contest> make(std::string address, kv::client::entry_check verify) {
    contest made;
    while (made.clients_.size() < client_count)
      made.clients_.push_back(co_await kv_client_of(address, verify));
    co_return made;
  }

  task<bool> round_is_linearizable() {
    ++round_;
    histories_.assign(3, history(client_count));
    std::vector<task<>> all;
    while (all.size() < client_count) all.push_back(play(all.size()));
    co_await when_all(std::move(all));
    for (std::size_t i = 0; i < histories_.size(); ++i) {
      const std::string key = key_of(i);
      must(co_await clients_[0].del(key));
    }
    co_return std::ranges::all_of(histories_, is_linearizable);
  }

  [[nodiscard]] std::uint64_t retries() const { return clients_.back().counted().retries; }

 private:
  static constexpr std::size_t client_count = 6;

  [[nodiscard]] std::string key_of(std::size_t index) const {
    return fmt::format("{}/{}", round_, index);
  }

  task<> play(std::size_t client) {
    for (int step = 0; step < 60; ++step) {
      const std::size_t index = random_() % histories_.size();
      const std::string key = key_of(index);
      recorded one{.began = ++clock_, .writes = client < client_count / 2};
      if (!one.writes) {
        must(co_await clients_[client].get(key, one.value));
      } else if (random_() % 8 == 0) {
        must(co_await clients_[client].del(key));
      } else {
        for (std::size_t i = random_() % 4 * 20; i < 61; ++i)
          one.value += fmt::format("{:08}", one.began);
        must(co_await clients_[client].set(key, one.value));
      }
      one.ended = ++clock_;
      histories_[index][client].push_back(std::move(one));
    }
  }

  std::vector<kv::client> clients_;
  std::vector<history> histories_;
  std::minstd_rand random_;
  std::uint64_t clock_ = 0;
  std::uint64_t round_ = 0;
};

TEST_CASE("the checker knows a stale read from one that overlaps the write") {
  const recorded first{1, 2, true, "a"};
  const recorded second{3, 6, true, "b"};
  CHECK(is_linearizable({{first, second}, {{4, 5, false, "a"}, {7, 8, false, "b"}}}));
  CHECK_FALSE(is_linearizable({{first, second}, {{7, 8, false, "a"}}}));
  CHECK_FALSE(is_linearizable({{first, second}, {{4, 5, false, "c"}}}));
}

CONFORMANCE_CASE("each key is linearizable under readers that race writers") {
  auto use = [](std::string address) -> task<> {
    contest clients = co_await contest::make(address, kv::verify_entry);
    for (std::size_t round = 0; round < scaled(10, 1000) || clients.retries() == 0; ++round) {
      const bool linearizable = co_await clients.round_is_linearizable();
      REQUIRE(linearizable);
    }
  };
  co_await with_store(128 * kib, use);
}

CONFORMANCE_CASE("the same check fails when entries are not verified") {
  auto use = [](std::string address) -> task<> {
    contest clients = co_await contest::make(
        address, [](std::span<const std::byte>, const kv::slot&) noexcept { return true; });
    bool linearizable = true;
    for (std::size_t round = 0; round < 1000 && linearizable; ++round) {
      linearizable = co_await clients.round_is_linearizable();
    }
    CHECK_FALSE(linearizable);
  };
  co_await with_store(128 * kib, use);
}

}  // namespace
}  // namespace adverb::test
