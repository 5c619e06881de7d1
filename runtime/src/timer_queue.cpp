#include "timer_queue.hpp"

#include <algorithm>

#include "event_loop.hpp"

namespace adverb::detail {

void timer::start(time_point deadline) {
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

timer_queue::~timer_queue() {
  for (const entry& left_over : heap_) left_over.item->queue_ = nullptr;
}

void timer_queue::add(timer& item, time_point deadline) {
  heap_.push_back({deadline, next_serial_++, &item});
  item.queue_ = this;
  settle(heap_.size() - 1, heap_.back());
}

void timer_queue::remove(timer& item) noexcept {
  const entry last = heap_.back();
  heap_.pop_back();
  item.queue_ = nullptr;
  if (last.item != &item) settle(item.position_, last);
}

std::optional<time_point> timer_queue::next_deadline() const noexcept {
  if (empty()) return std::nullopt;
  return heap_.front().deadline;
}

bool timer_queue::fire_due(time_point time) {
  const std::uint64_t started_before = next_serial_;
  bool fired = false;
  while (!empty() && heap_.front().deadline <= time && heap_.front().serial < started_before) {
    timer& due = *heap_.front().item;
    remove(due);
    due.on_expiry_();
    fired = true;
  }
  return fired;
}

void timer_queue::put(std::size_t position, const entry& value) noexcept {
  heap_[position] = value;
  value.item->position_ = position;
}

/// Moves `hole` up or down to where `value` belongs, and puts it there.
void timer_queue::settle(std::size_t hole, entry value) noexcept {
  while (hole > 0 && value.before(heap_[(hole - 1) / 2])) {
    put(hole, heap_[(hole - 1) / 2]);
    hole = (hole - 1) / 2;
  }
  for (std::size_t child = (2 * hole) + 1; child < heap_.size(); child = (2 * hole) + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].before(heap_[child])) ++child;
    if (!heap_[child].before(value)) break;
    put(hole, heap_[child]);
    hole = child;
  }
  put(hole, value);
}

}  // namespace adverb::detail
