#include "ring_poller.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "ring_link.hpp"

namespace adverb::detail::shm {
namespace {

/// Idle links are looked for this rarely, which is long beside a wake-up.
constexpr std::size_t looks_between_reviews = 1U << 15U;
/// So few cost a turn next to nothing, and a spinning reactor with no more never needs waking.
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
  // The last link takes this along.
  const counted_ptr<ring_poller> alive{this};
  bool found = false;
  // A report can wake other links, which are looked at in the next turn.
  const std::size_t count = awake_.size();
  for (std::size_t i = 0; i < count; ++i) {
    ring_link* const link = awake_[i];
    if (link == nullptr) [[unlikely]] {
      // A review closes the gap.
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
