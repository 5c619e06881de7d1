#include "completion_ring.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace adverb::detail::builtin {

void completion_channel::raise_event(ibv_cq& queue) {
  fired_.push_back(&queue);
  signal_.signal();
}

ibv_cq* completion_channel::take_event() noexcept {
  if (fired_.empty()) {
    signal_.clear();
    return nullptr;
  }
  ibv_cq* const queue = fired_.back();
  fired_.pop_back();
  return queue;
}

completion_ring::completion_ring(std::shared_ptr<completion_channel> events, std::uint32_t depth,
                                 void* identity)
    : ibv_cq{.context = events->context,
             .channel = events.get(),
             .cq_context = identity,
             .cqe = static_cast<int>(depth)},
      events_(std::move(events)) {
  ring_.reserve(std::bit_ceil(std::max<std::size_t>(depth, smallest_ring)));
  events_->add_queue();
}

void completion_ring::prepare_push() {
  if (std::exchange(armed_, false)) raise_event();
  if (std::cmp_equal(size_, cqe)) {
    overrun_ = true;
    --size_;
  } else if (size_ == ring_.size()) {
    std::ranges::rotate(ring_, ring_.begin() + static_cast<std::ptrdiff_t>(head_));
    head_ = 0;
    ring_.resize(std::max<std::size_t>(2 * size_, smallest_ring));
    mask_ = ring_.size() - 1;
    room_ = std::min(ring_.size(), static_cast<std::size_t>(cqe));
  }
}

int completion_ring::poll(std::span<ibv_wc> into) noexcept {
  if (overrun_) return -1;
  const std::size_t count = std::min(size_, into.size());
  if (count == 0) return 0;
  for (std::size_t i = 0; i < count; ++i) {
    const entry& taken = at(i);
    into[i] = taken.completion;
    if (taken.release.freed != nullptr) *taken.release.freed = taken.release.up_to;
  }
  head_ = (head_ + count) & mask_;
  size_ -= count;
  return static_cast<int>(count);
}

void completion_ring::forget(const std::uint32_t* freed) noexcept {
  for (std::size_t i = 0; i < size_; ++i) {
    if (at(i).release.freed == freed) at(i).release = {};
  }
}

}  // namespace adverb::detail::builtin
