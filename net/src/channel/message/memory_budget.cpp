#include "channel/message/memory_budget.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <utility>

namespace adverb {

void memory_charge::shrink_to(std::uint64_t bytes) noexcept {
  if (bytes < bytes_) account_->remove(*this, std::exchange(bytes_, bytes) - bytes);
}

void memory_charge::swap(memory_charge& other) noexcept {
  std::swap(account_, other.account_);
  std::swap(bytes_, other.bytes_);
  std::swap(kind_, other.kind_);
  std::swap(is_overdraft_, other.is_overdraft_);
}

}  // namespace adverb

namespace adverb::detail {

error memory_budget::exhausted() const noexcept {
  return error{errc::out_of_resources}
      .with_cause("the server's budget of {} bytes has no more room for the connection", limit_)
      .with_remedy("have fewer calls open, or raise the server's serve_options::memory_bytes");
}

// A peer may overdraw only if the message is larger than the memory that the peer could free by
// waiting. Its unfinished messages don't count as such memory, since their last parts may be queued
// behind this message.
std::optional<memory_charge> memory_account::try_charge_request(std::uint64_t bytes,
                                                                std::uint64_t arriving) noexcept {
  const std::uint64_t large = held(kind::request) + held(kind::reply);
  const bool has_had_its_turn = overdrawn_ > 0 && arriving == 0 && is_recent(budget_->starved_at_);
  return try_charge(kind::request, bytes, large - overdrawn_,
                    large - arriving < bytes && !has_had_its_turn);
}

std::optional<memory_charge> memory_account::try_charge_reply(std::uint64_t bytes) noexcept {
  const std::uint64_t replies = held(kind::reply);
  return try_charge(kind::reply, bytes, replies - std::min(replies, overdrawn_), replies < bytes);
}

std::optional<memory_charge> memory_account::try_charge_made_reply(
    std::uint64_t bytes, std::uint64_t reserved) noexcept {
  if (bytes == 0) return memory_charge{};
  if (bytes > reserved) {
    std::optional<memory_charge> charge =
        try_charge(kind::reply, bytes, 0, held(kind::reply) < bytes || overdrawn_ == 0);
    if (charge || held(kind::reply) > 0) return charge;
    if (budget_->used_.load(std::memory_order_relaxed) / 2 > budget_->limit_) return std::nullopt;
  }
  budget_->used_.fetch_add(bytes, std::memory_order_relaxed);
  return add(kind::reply, bytes, false);
}

std::optional<memory_charge> memory_account::try_charge(kind of, std::uint64_t bytes,
                                                        std::uint64_t beside,
                                                        bool may_overdraw) noexcept {
  if (!budget_ || closed_ || bytes == 0) return memory_charge{};
  if (try_take_share(bytes, beside)) return add(of, bytes, false);
  if (may_overdraw && try_overdraw(bytes)) return add(of, bytes, true);
  note_rare_state("no room in the server's budget");
  if (!retry_.running()) retry_later();
  return std::nullopt;
}

bool memory_account::try_take_share(std::uint64_t bytes, std::uint64_t beside) noexcept {
  const std::uint64_t limit = budget_->limit_for_large();
  std::uint64_t used = budget_->used_.load(std::memory_order_relaxed);
  do {
    const std::uint64_t free = limit - std::min(used, limit);
    if (bytes > free || beside > free - bytes) return false;
  } while (!budget_->used_.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
  return true;
}

bool memory_account::try_overdraw(std::uint64_t bytes) noexcept {
  if (overdrawn_ > 0) return true;
  if (now() < next_overdraft_) return false;
  if (!budget_->overdrawn_.exchange(true, std::memory_order_relaxed)) return true;
  budget_->starved_at_.store(now(), std::memory_order_relaxed);
  if (bytes <= budget_->limit_for_large() / 2) {
    budget_->starved_of_share_at_.store(now(), std::memory_order_relaxed);
  }
  return false;
}

void memory_account::retry_later() noexcept {
  // Backpressure is not a failure, but a long wait is logged because it may be a deadlock: handlers
  // that wait for this message would never free the memory that it needs.
  constexpr std::chrono::seconds worth_logging{5};
  if (pause_ == shortest_pause) waiting_since_ = now();
  if (now() - waiting_since_ >= worth_logging) {
    budget_->report(budget_->exhausted().with_operation("wait for room for a message"));
  }
  retry_.start(deadline_after(pause_));
  pause_ = std::min<duration>(2 * pause_, longest_pause);
}

memory_charge memory_account::charge_small(std::uint64_t bytes) noexcept {
  return budget_ ? add(kind::small, bytes, false) : memory_charge{};
}

bool memory_account::has_too_many_small() const noexcept {
  const std::uint64_t small = held_[static_cast<std::size_t>(kind::small)];
  if (small < small_step_bytes) return false;
  const std::uint64_t used = budget_->used_.load(std::memory_order_relaxed);
  return small > budget_->limit_ - std::min(used, budget_->limit_);
}

std::optional<memory_charge> memory_account::try_charge_buffer(std::uint64_t bytes) noexcept {
  if (!budget_) return memory_charge{};
  const std::uint64_t half = budget_->limit_ / 2;
  const std::uint64_t free = half - std::min(budget_->used_.load(std::memory_order_relaxed), half);
  if (bytes > free || held(kind::small) > free - bytes) return std::nullopt;
  return charge_small(bytes);
}

bool memory_account::is_in_the_way() const noexcept {
  return is_recent(overdrawn_ > 0 ? budget_->starved_at_ : budget_->starved_of_share_at_);
}

bool memory_account::is_recent(const std::atomic<time_point>& starved_at) noexcept {
  return starved_at.load(std::memory_order_relaxed) > now() - (2 * longest_pause);
}

memory_charge memory_account::add(kind of, std::uint64_t bytes, bool is_overdraft) noexcept {
  if (of == kind::small) {
    set_small(held(of) + bytes);
  } else {
    held(of) += bytes;
    if (is_overdraft) overdrawn_ += bytes;
    pause_ = shortest_pause;
    review_later();
  }
  memory_charge charge;
  charge.account_ = this;
  charge.bytes_ = bytes;
  charge.kind_ = of;
  charge.is_overdraft_ = is_overdraft;
  return charge;
}

void memory_account::remove(const memory_charge& charge, std::uint64_t bytes) noexcept {
  if (charge.kind_ == kind::small) return set_small(held(kind::small) - bytes);
  held(charge.kind_) -= bytes;
  if (!charge.is_overdraft_) {
    budget_->used_.fetch_sub(bytes, std::memory_order_relaxed);
  } else if (overdrawn_ > bytes) {
    overdrawn_ -= bytes;
  } else {
    overdrawn_ = 0;
    budget_->overdrawn_.store(false, std::memory_order_relaxed);
    // If another peer is waiting to overdraw, let it go first.
    if (is_recent(budget_->starved_at_)) next_overdraft_ = now() + 2 * longest_pause;
  }
  if (retry_.running()) retry_.start(now());
}

void memory_account::set_small(std::uint64_t bytes) noexcept {
  const std::uint64_t steps_before = std::exchange(held(kind::small), bytes) / small_step_bytes;
  // For a decrease the unsigned difference wraps around, so adding it subtracts.
  const std::uint64_t change = ((bytes / small_step_bytes) - steps_before) * small_step_bytes;
  if (change == 0) return;
  budget_->used_.fetch_add(change, std::memory_order_relaxed);
  review_later();
}

void memory_account::retry() noexcept {
  room_.set();
  on_room_();
}

void memory_account::review_later() noexcept {
  if (!review_.running() && !closed_) review_.start(deadline_after(review_period));
}

void memory_account::review() noexcept {
  if (held(kind::request) + held(kind::reply) == 0 && held(kind::small) < small_step_bytes) return;
  review_later();
  on_review_();
}

void memory_account::close() noexcept {
  closed_ = true;
  retry_.cancel();
  review_.cancel();
  room_.set();
}

}  // namespace adverb::detail
