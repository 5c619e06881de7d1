#include "ring_poller.hpp"

#include "ring_link.hpp"

namespace adverb::detail::shm {
namespace {

/// About as long as one wake-up takes, many times over.
constexpr std::size_t looks_between_reviews = 1U << 15U;
/// So few cost a turn next to nothing, and a spinning reactor with no more never needs waking.
constexpr std::size_t idle_links_kept_awake = 4;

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

void ring_poller::watch(ring_link& link) noexcept { awake_.push_back(link); }

bool ring_poller::poll() noexcept {
  intrusive_list<ring_link> changed;
  for (auto next = awake_.begin(); next != awake_.end(); ++looks_) {
    ring_link& link = *next;
    ++next;
    if (!link.has_news()) continue;
    link.unlink();
    changed.push_back(link);
  }
  if (looks_ >= looks_between_reviews) retire_idle(idle_links_kept_awake);
  if (changed.empty()) return false;
  report(changed);
  return true;
}

void ring_poller::report(intrusive_list<ring_link>& changed) noexcept {
  // A report can destroy any link, and the last one takes this along.
  const counted_ptr<ring_poller> alive{this};
  while (!changed.empty()) {
    ring_link& link = changed.pop_front();
    awake_.push_back(link);
    link.report();
  }
}

void ring_poller::retire_idle(std::size_t spared) noexcept {
  looks_ = 0;
  std::size_t idle = 0;
  for (auto next = awake_.begin(); next != awake_.end();) {
    ring_link& link = *next;
    ++next;
    if (!link.take_activity() && ++idle > spared) link.try_to_sleep();
  }
}

void ring_poller::arm() noexcept {
  for (auto next = awake_.begin(); next != awake_.end();) {
    ring_link& link = *next;
    ++next;
    link.try_to_sleep();
  }
}

}  // namespace adverb::detail::shm
