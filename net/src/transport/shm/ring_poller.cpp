#include "ring_poller.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "ring_link.hpp"

namespace adverb::detail::shm {
namespace {

/// Idle links are put to sleep once in every 32,768 polls, counted over all links. That interval is
/// long compared with the time that it takes to wake a link.
constexpr std::size_t looks_between_reviews = 1U << 15U;
/// This many idle links are still polled. They add almost nothing to an iteration, and a spinning
/// reactor that has no more links than this never needs to be woken.
constexpr std::ptrdiff_t idle_links_kept_awake = 4;

constinit thread_local ring_poller* this_thread_poller = nullptr;

}  // namespace

counted_ptr<ring_poller> ring_poller::for_this_reactor() {
  if (this_thread_poller == nullptr) return make_counted<ring_poller>();
  return counted_ptr{this_thread_poller};
}

ring_poller::ring_poller() {
  this_thread_poller = this;
  add_feeding_poller(*this);
}

ring_poller::~ring_poller() { this_thread_poller = nullptr; }

void ring_poller::add_link() {
  awake_.reserve(std::bit_ceil(2 * (links_ + 1)));
  ++links_;
}

void ring_poller::watch(ring_link& link) noexcept {
  if (awake_.size() < awake_.capacity()) return awake_.push_back(&link);
  *std::ranges::find(awake_, nullptr) = &link;
}

void ring_poller::forget(const ring_link& link) noexcept {
  *std::ranges::find(awake_, &link) = nullptr;
}

bool ring_poller::poll() noexcept {
  // A callback may destroy the last link, and with it the last other reference to this poller.
  const counted_ptr<ring_poller> alive{this};
  bool found = false;
  // A link's callback can wake other links. Those are first polled in the next iteration.
  const std::size_t count = awake_.size();
  for (std::size_t i = 0; i < count; ++i) {
    ring_link* const link = awake_[i];
    if (link == nullptr) [[unlikely]] {
      // Bring the next `retire_idle` forward, since it removes the null entries.
      looks_ += looks_between_reviews / 64;
    } else if (link->has_news()) [[unlikely]] {
      report_both(i);
      found = true;
    } else if (link->lane_has_news()) {
      link->report_lane();
      found = true;
    }
  }
  looks_ += count;
  if (looks_ >= looks_between_reviews) retire_idle();
  return found;
}

void ring_poller::report_both(std::size_t index) noexcept {
  if (awake_[index]->lane_has_news()) awake_[index]->report_lane();
  if (awake_[index] != nullptr) awake_[index]->report();
}

void ring_poller::retire_idle() noexcept {
  looks_ = 0;
  std::erase(awake_, nullptr);
  // The idle links move to the front, and keep their order.
  auto idle_end = awake_.begin();
  for (ring_link*& link : awake_) {
    if (!link->take_activity()) std::swap(link, *idle_end++);
  }
  const auto spared = idle_end - std::min(idle_end - awake_.begin(), idle_links_kept_awake);
  awake_.erase(std::remove_if(awake_.begin(), spared, std::mem_fn(&ring_link::try_to_sleep)),
               spared);
}

void ring_poller::arm() noexcept {
  std::erase_if(awake_, [](ring_link* link) { return link == nullptr || link->try_to_sleep(); });
}

}  // namespace adverb::detail::shm
