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

/// A first-in, first-out queue between the coroutines of one reactor. It allocates once.
template <class T>
class bounded_queue : detail::pinned {
 public:
  class push_operation;
  class pop_operation;

  explicit bounded_queue(std::size_t capacity) : ring_(capacity) {
    detail::expects(capacity > 0, "a bounded_queue needs room for one item");
  }

  /// Adds `item`, waiting for room. Gives `result<void>`.
  /// Errors, on which `item` is destroyed without having been queued: cancelled, closed.
  push_operation push(T item) { return {*this, std::move(item)}; }

  /// Takes the oldest item, waiting for one. Gives `result<T>`.
  /// Errors, on which nothing is taken: cancelled; closed, once a closed queue is empty.
  pop_operation pop() noexcept { return pop_operation{*this}; }

  /// Moves from `item` only if the queue is open and has room.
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

  /// Refuses further items. Those already queued can still be taken.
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
