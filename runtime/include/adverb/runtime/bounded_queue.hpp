#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace adverb {

/// A first-in, first-out queue of fixed capacity, for the coroutines of one reactor. It allocates
/// memory only in its constructor.
template <class T>
class bounded_queue : detail::pinned {
 public:
  class push_operation;
  class pop_operation;

  explicit bounded_queue(std::size_t capacity) : ring_(capacity) {
    detail::expects(capacity > 0, "a bounded_queue needs room for one item");
  }

  /// Adds `item` to the queue. Waits while the queue is full.
  /// Returns: `result<void>`.
  /// Errors: cancelled, closed. After either error, `item` is destroyed without having been queued.
  push_operation push(T item) { return {*this, std::move(item)}; }

  /// Removes the oldest item. Waits while the queue is empty.
  /// Returns: `result<T>`.
  /// Errors: cancelled; closed, if the queue is both closed and empty. No item is removed on error.
  pop_operation pop() noexcept { return pop_operation{*this}; }

  /// Adds `item` without waiting. If the queue is full or closed, returns false and does not move
  /// from `item`.
  [[nodiscard]] bool try_push(T&& item) {
    if (closed_ || size_ == ring_.size()) return false;
    if (poppers_.empty()) {
      ring_[(head_ + size_++) % ring_.size()].emplace(std::move(item));
    } else {
      poppers_.front().item_.emplace(std::move(item));
      poppers_.pop_front().succeed();
    }
    return true;
  }

  [[nodiscard]] std::optional<T> try_pop() {
    if (size_ == 0) return std::nullopt;
    std::optional<T> oldest = std::move(ring_[head_]);
    ring_[head_].reset();
    head_ = (head_ + 1) % ring_.size();
    --size_;
    if (!pushers_.empty() && try_push(std::move(pushers_.front().item_))) {
      pushers_.pop_front().succeed();
    }
    return oldest;
  }

  /// Makes waiting and future pushes fail with `closed`. Items that are already queued can still be
  /// popped.
  void close() noexcept {
    closed_ = true;
    pushers_.fail_all(errc::closed);
    poppers_.fail_all(errc::closed);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  std::vector<std::optional<T>> ring_;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
  bool closed_ = false;
  detail::wait_list<push_operation> pushers_;
  detail::wait_list<pop_operation> poppers_;
};

template <class T>
class [[nodiscard]] bounded_queue<T>::push_operation final
    : public detail::simple_wait<push_operation> {
 private:
  friend bounded_queue;
  friend detail::simple_wait<push_operation>;
  static constexpr literal name = "push";

  push_operation(bounded_queue& queue, T item) : queue_(queue), item_(std::move(item)) {}

  bool start() {
    if (queue_.closed_) return this->refuse(errc::closed);
    if (queue_.try_push(std::move(item_))) return true;
    queue_.pushers_.push_back(*this);
    return false;
  }

  bounded_queue& queue_;
  T item_;
};

template <class T>
class [[nodiscard]] bounded_queue<T>::pop_operation final
    : public detail::simple_wait<pop_operation> {
 public:
  result<T> await_resume() {
    const result<void> outcome = detail::simple_wait<pop_operation>::await_resume();
    if (!outcome) return outcome.error();
    return std::move(*item_);
  }

 private:
  friend bounded_queue;
  friend detail::simple_wait<pop_operation>;
  static constexpr literal name = "pop";

  explicit pop_operation(bounded_queue& queue) noexcept : queue_(queue) {}

  bool start() {
    if (std::optional<T> oldest = queue_.try_pop()) {
      item_.emplace(std::move(*oldest));
      return true;
    }
    if (queue_.closed_) return this->refuse(errc::closed);
    queue_.poppers_.push_back(*this);
    return false;
  }

  bounded_queue& queue_;
  std::optional<T> item_;
};

}  // namespace adverb
