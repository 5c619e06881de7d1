#include "simulated_ring.hpp"

#include <utility>

namespace adverb::detail::builtin {

int simulated_ring::poll_visible(std::span<ibv_wc> into) noexcept {
  if (quirks_->random.one_in(2)) publish();
  wants_event_ = std::exchange(wants_event_at_next_poll_, false) || wants_event_;

  const int count = poll(into.first(std::min(into.size(), visible_)));
  if (count < 0) return count;
  const auto taken = static_cast<std::size_t>(count);
  visible_ -= taken;
  if (taken == into.size() || stragglers_.empty() || !quirks_->random.one_in(64)) return count;
  into[taken] = stragglers_.back();
  stragglers_.pop_back();
  return count + 1;
}

void simulated_ring::request_event() noexcept {
  if (quirks_->random.one_in(2)) publish();
  raised_ = false;
  (quirks_->minimal_nic ? wants_event_at_next_poll_ : wants_event_) = true;
}

void simulated_ring::push_failed(std::uint64_t id, ibv_wc_status status, std::uint32_t pair,
                                 slot_release release) {
  if (status != IBV_WC_WR_FLUSH_ERR || !quirks_->minimal_nic) push(id, status, pair, release);
}

void simulated_ring::publish() noexcept {
  if (visible_ == size()) return;
  // Verbs orders the completions of one work queue, and no others.
  for (std::size_t i = visible_ + 1; i < size(); ++i) {
    const bool unordered = at(i).release.freed != at(i - 1).release.freed;
    if (unordered && quirks_->random.one_in(2)) std::swap(at(i), at(i - 1));
  }
  visible_ = size();
  if (!std::exchange(wants_event_, false)) return;
  raised_ = true;
  raise_event();
}

void simulated_ring::work_alone() noexcept {
  publish();
  // The next timer would hide a lost wake-up, which on hardware can be a hang.
  expects(raised_ || (wants_event_ && size() == 0),
          "a reactor must not sleep unless its next completion will wake it");
}

// Some devices erase them, and others leave them to be found at any later time.
void simulated_ring::disown(const std::uint32_t* freed) noexcept {
  std::size_t kept = 0;
  for (std::size_t i = 0, was_visible = visible_; i < size(); ++i) {
    if (at(i).release.freed != freed) {
      at(kept++) = at(i);
      continue;
    }
    if (i < was_visible) --visible_;
    if (!quirks_->minimal_nic) stragglers_.push_back(at(i).completion);
  }
  truncate(kept);
}

}  // namespace adverb::detail::builtin
