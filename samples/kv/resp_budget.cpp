#include "kv/resp_budget.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <new>

namespace kv {
namespace {

using adverb::result;
using adverb::task;

/// Cores return memory without a notification, so the budget polls this often while clients wait.
constexpr std::chrono::milliseconds answer_interval{5};
constexpr std::chrono::milliseconds drop_interval{100};
constexpr std::chrono::seconds stall_limit{1};
/// The limit for a client that is known to read its replies, or that the server itself delays.
constexpr std::chrono::seconds long_stall_limit{10};

constexpr std::size_t index_of(purpose use) noexcept { return static_cast<std::size_t>(use); }

/// The client's borrowed bytes times the duration of its stall, or 0 if the stall is within limits.
double waste_of(const resp_client& client) noexcept {
  const adverb::duration since_served = adverb::now() - client.served_at;
  if (client.dropped || client.borrowed_bytes == 0 || since_served < stall_limit) return 0;
  const adverb::duration stalled = std::min(since_served, client.quiet_for());
  if (stalled < stall_limit) return 0;
  // Long commands that wait for each other's memory would deadlock, so such a wait counts against
  // the client. Waiting for a busy core does not.
  const bool at_fault = client.is_peers_turn() || client.waits_for == purpose::bulk;
  if (!at_fault && !client.waits_for) return 0;
  if (stalled < long_stall_limit && (!at_fault || client.is_slow_reader())) return 0;
  return static_cast<double>(client.borrowed_bytes) * static_cast<double>(stalled.count());
}

}  // namespace

struct resp_budget::waiter {
  resp_client& client;
  std::size_t bytes;
  purpose use;
  adverb::time_point since = adverb::now();
  bool granted = false;
  adverb::event answered = {};
};

std::size_t resp_budget::ceiling(purpose use) const noexcept {
  return bytes_ / 8 * (6 + index_of(use));
}

bool resp_budget::try_lend(resp_client& client, std::size_t bytes, purpose use) noexcept {
  // A `bulk` request may wait forever, so it must not block smaller `bulk` requests.
  return (use == purpose::bulk || waiting_[index_of(use)] == 0) && lend_if_free(client, bytes, use);
}

bool resp_budget::lend_if_free(resp_client& client, std::size_t bytes, purpose use) noexcept {
  for (std::size_t lent = lent_bytes_; lent + bytes <= ceiling(use);) {
    if (lent_bytes_.compare_exchange_weak(lent, lent + bytes)) {
      client.borrowed_bytes += bytes;
      return true;
    }
  }
  return false;
}

void resp_budget::take_back(resp_client& client, std::size_t bytes) noexcept {
  client.borrowed_bytes -= bytes;
  lent_bytes_ -= bytes;
}

task<result<void>> resp_budget::lend(resp_client& client, std::size_t bytes, purpose use) {
  return adverb::run_on(home_, &resp_budget::wait_in_line, this, &client, bytes, use);
}

task<result<void>> resp_budget::wait_in_line(resp_client* client, std::size_t bytes, purpose use) {
  waiter self{*client, bytes, use};
  waiters_.push_back(&self);
  has_waiters_.set();
  ++waiting_[index_of(use)];
  client->waits_for = use;
  const result<void> waited = co_await self.answered.wait();
  client->waits_for.reset();
  --waiting_[index_of(use)];
  if (!waited) {
    std::erase(waiters_, &self);
    co_return waited;
  }
  if (!self.granted) co_return adverb::errc::disconnected;
  co_return {};
}

task<void> resp_budget::run() {
  for (adverb::time_point next_drop{};;) {
    try {
      if (waiters_.empty()) has_waiters_.reset();
      const result<void> woken = co_await has_waiters_.wait();
      if (!woken) co_return;
      answer_waiters();
      if (adverb::now() >= next_drop) {
        next_drop = adverb::now() + drop_interval;
        drop_stalled_clients();
      }
      const result<void> slept = co_await adverb::sleep_for(answer_interval);
      if (!slept) co_return;
    } catch (const std::bad_alloc&) {
      log_drop_("out of memory: Redis clients have to wait");
    }
    co_await adverb::yield();
  }
}

/// Alternates between the newest and the oldest waiter. A new client then does not wait behind many
/// that are going to stall, and no client starves.
void resp_budget::answer_waiters() noexcept {
  for (std::size_t oldest = 0, end = waiters_.size(); oldest < end;) {
    waiter& next = *waiters_[newest_is_next_ ? --end : oldest++];
    if (!next.client.dropped) {
      if (!lend_if_free(next.client, next.bytes, next.use)) continue;
      next.granted = !next.client.link->has_gone();
      next.client.served_at = adverb::now();
      newest_is_next_ = !newest_is_next_;
    }
    next.answered.set();
  }
  std::erase_if(waiters_, [](const waiter* each) { return each->answered.is_set(); });
}

/// Returns the one `bulk` waiter for which other clients may be dropped: the waiter that holds the
/// least memory, if that is under half of the `bulk` ceiling. It must have waited for
/// `stall_limit`, so that clients which filled the budget at the same time count as stalled.
const resp_budget::waiter* resp_budget::neediest_in_bulk() const noexcept {
  const waiter* neediest = nullptr;
  std::size_t least = ceiling(purpose::bulk) / 2;
  const adverb::time_point latest = adverb::now() - stall_limit;
  for (const waiter* each : waiters_) {
    const std::size_t borrowed = each->client.borrowed_bytes;
    if (each->use != purpose::bulk || each->since > latest || borrowed >= least) continue;
    neediest = each;
    least = borrowed;
  }
  return neediest;
}

std::size_t resp_budget::shortfall(const waiter* in_bulk) const noexcept {
  std::array<std::size_t, 3> wanted{};
  for (const waiter* each : waiters_) {
    if (each->use != purpose::bulk) wanted[index_of(each->use)] += each->bytes;
  }
  if (in_bulk != nullptr) {
    // The client asks for a little at a time, and would otherwise wait again for each piece.
    wanted[index_of(purpose::bulk)] =
        std::max(in_bulk->bytes, in_bulk->client.borrowed_bytes.load());
  }
  std::size_t most = 0;
  for (const purpose use : {purpose::bulk, purpose::request, purpose::reply}) {
    const std::size_t total = lent_bytes_ + wanted[index_of(use)];
    if (wanted[index_of(use)] > 0 && total > ceiling(use))
      most = std::max(most, total - ceiling(use));
  }
  return most;
}

void resp_budget::drop_stalled_clients() {
  const waiter* const in_bulk = neediest_in_bulk();
  const std::size_t missing = shortfall(in_bulk);
  if (missing == 0) return;
  std::size_t coming_back = 0;
  std::vector<std::pair<double, resp_client*>> stalled;
  for (resp_client& each : clients_) {
    if (each.dropped) coming_back += each.borrowed_bytes;
    if (in_bulk != nullptr && &each == &in_bulk->client) continue;
    if (const double waste = waste_of(each); waste > 0) stalled.emplace_back(waste, &each);
  }
  std::ranges::sort(stalled, std::greater{});
  for (const auto& [waste, client] : stalled) {
    if (coming_back >= missing) break;
    coming_back += client->borrowed_bytes;
    client->drop();
    log_drop_("the {} MiB for Redis clients are used up: dropping those that have stalled",
              bytes_ >> 20U);
  }
}

}  // namespace kv
