#include <adverb/runtime/mailbox.hpp>

#include <poll.h>

#include <algorithm>

#include "mail_queue.hpp"

namespace adverb {

bool mailbox::send(std::unique_ptr<detail::mail_item> item) const noexcept {
  detail::expects(mail_ != nullptr, "a mailbox that was moved from must not be used");
  return mail_->accept(item);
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

bool mail_queue::accept(std::unique_ptr<mail_item>& sent) noexcept {
  const std::scoped_lock lock{mutex_};
  if (!wakeup_) return false;
  arrived_.push_back(*sent.release());
  any_arrived_.store(true, std::memory_order_relaxed);
  if (std::exchange(sleeping_, false)) wakeup_->signal();
  return true;
}

void mail_queue::deliver_some() noexcept {
  if (taken_.empty()) {
    const std::scoped_lock lock{mutex_};
    taken_.take_all_of(arrived_);
    any_arrived_.store(false, std::memory_order_relaxed);
  }
  for (std::size_t left = items_per_poll; left > 0 && !taken_.empty(); --left) {
    const std::unique_ptr<mail_item> next{&taken_.pop_front()};
    next->deliver();
  }
}

// Another thread may have held the lock, and have been changing the lists.
void mail_queue::leave_to_parent() noexcept {
  std::construct_at(&mutex_);
  std::construct_at(&arrived_);
  std::construct_at(&taken_);
  any_arrived_.store(false, std::memory_order_relaxed);
  wakeup_.reset();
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
