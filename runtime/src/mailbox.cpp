#include <adverb/runtime/mailbox.hpp>

#include <poll.h>

#include <algorithm>

#include "mail_queue.hpp"

namespace adverb {

bool mailbox::send(std::unique_ptr<detail::letter> letter) const {
  detail::expects(mail_ != nullptr, "a mailbox that was moved from must not be used");
  return mail_->accept(letter);
}

namespace detail {

void mail_queue::open() { watch_.start(wakeup_->fd(), POLLIN); }

bool mail_queue::close_if_empty() noexcept {
  const std::scoped_lock lock{mutex_};
  if (!arrived_.empty() || !taken_.empty()) return false;
  watch_.stop();
  wakeup_.reset();
  return true;
}

bool mail_queue::accept(std::unique_ptr<letter>& sent) {
  const std::scoped_lock lock{mutex_};
  if (!wakeup_) return false;
  arrived_.push_back(std::move(sent));
  any_arrived_.store(true, std::memory_order_relaxed);
  if (std::exchange(sleeping_, false)) wakeup_->signal();
  return true;
}

void mail_queue::deliver_some() noexcept {
  if (taken_.empty()) {
    const std::scoped_lock lock{mutex_};
    taken_.swap(arrived_);
    any_arrived_.store(false, std::memory_order_relaxed);
  }
  const std::size_t end = std::min(taken_.size(), delivered_ + letters_per_poll);
  while (delivered_ < end) std::exchange(taken_[delivered_++], nullptr)->deliver();
  if (delivered_ == taken_.size()) {
    taken_.clear();
    delivered_ = 0;
  }
}

void mail_queue::arm() noexcept {
  const std::scoped_lock lock{mutex_};
  sleeping_ = true;
}

void mail_queue::disarm() noexcept {
  const std::scoped_lock lock{mutex_};
  sleeping_ = false;
}

}  // namespace detail
}  // namespace adverb
