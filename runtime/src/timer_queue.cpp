#include "timer_queue.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "event_loop.hpp"

namespace adverb::detail {

void timer::start(time_point deadline) noexcept {
  cancel();
  event_loop::current().add_timer(*this, deadline);
  scheduler::current().notify_host();
}

void timer::cancel() noexcept {
  if (running()) queue_->remove(*this);
}

time_point deadline_after(duration delay) noexcept {
  const time_point start = now();
  return start + std::clamp(delay, duration::zero(), time_point::max() - start);
}

void timer_queue::add(timer& item, time_point deadline) noexcept {
  item.queue_ = this;
  item.deadline_ = deadline;
  item.serial_ = next_serial_++;
  item.first_child_ = nullptr;
  meld_with_root(item);
}

void timer_queue::remove(timer& item) noexcept {
  item.queue_ = nullptr;
  *item.link_here_ = item.next_sibling_;
  if (item.next_sibling_ != nullptr) item.next_sibling_->link_here_ = item.link_here_;
  if (item.first_child_ != nullptr) meld_with_root(*meld_all(item.first_child_));
}

void timer_queue::clear() noexcept {
  while (!empty()) remove(*root_);
}

std::optional<time_point> timer_queue::next_deadline() const noexcept {
  if (empty()) return std::nullopt;
  return root_->deadline_;
}

bool timer_queue::fire_due(time_point time) {
  const std::uint64_t started_before = next_serial_;
  bool fired = false;
  while (!empty() && root_->deadline_ <= time && root_->serial_ < started_before) {
    timer& due = *root_;
    remove(due);
    due.on_expiry_();
    fired = true;
  }
  return fired;
}

timer* timer_queue::meld(timer* one, timer* other) noexcept {
  if (std::tie(other->deadline_, other->serial_) < std::tie(one->deadline_, one->serial_)) {
    std::swap(one, other);
  }
  other->next_sibling_ = std::exchange(one->first_child_, other);
  other->link_here_ = &one->first_child_;
  if (other->next_sibling_ != nullptr) other->next_sibling_->link_here_ = &other->next_sibling_;
  return one;
}

// In pairs from the front, and then those from the back, which keeps the heap shallow.
timer* timer_queue::meld_all(timer* first) noexcept {
  timer* pairs = nullptr;
  while (first != nullptr) {
    timer* pair = std::exchange(first, first->next_sibling_);
    if (first != nullptr) pair = meld(pair, std::exchange(first, first->next_sibling_));
    pair->next_sibling_ = std::exchange(pairs, pair);
  }
  timer* all = std::exchange(pairs, pairs->next_sibling_);
  while (pairs != nullptr) all = meld(all, std::exchange(pairs, pairs->next_sibling_));
  return all;
}

void timer_queue::meld_with_root(timer& heap) noexcept {
  root_ = root_ != nullptr ? meld(root_, &heap) : &heap;
  root_->next_sibling_ = nullptr;
  root_->link_here_ = &root_;
}

}  // namespace adverb::detail
