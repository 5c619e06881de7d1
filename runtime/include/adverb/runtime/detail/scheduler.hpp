#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <coroutine>
#include <optional>
#include <utility>

namespace adverb::detail {

/// A suspended coroutine's place in the ready queue.
struct runnable {
  std::coroutine_handle<> coroutine;
  runnable* next;  ///< Set as it joins the queue.
};

/// Work that is put off until this turn's coroutines have run, so that one call serves them all.
class deferred : public list_node {
 public:
  explicit deferred(callback<> action) noexcept : action_(action) {}

  /// Does nothing if the action is due already.
  void request() noexcept;
  /// The same, but ahead of all that was deferred with `request()`.
  void request_first() noexcept;
  void cancel() noexcept { unlink(); }

 private:
  friend class scheduler;
  callback<> action_;
};

/// The part of a reactor that operations call inline: what is ready to run, and what is deferred.
class scheduler : pinned {
 public:
  scheduler() noexcept {
    expects(current_ == nullptr, "a thread has one reactor at a time");
    current_ = this;
  }
  ~scheduler() { current_ = nullptr; }

  static scheduler& current() noexcept {
    expects(current_ != nullptr, "this call needs a reactor on its thread");
    return *current_;
  }

  /// For what only a coroutine that is running or suspended can reach, and so needs no check.
  static scheduler& running() noexcept { return *current_; }

  /// Resumes `item` in this turn if there is room, after those that were ready before it.
  void schedule(runnable& item) noexcept {
    ready_.push(item);
    notify_host();
  }

  /// Resumes `item` once the reactor has looked for I/O and timers.
  void schedule_next_turn(runnable& item) noexcept {
    yielded_.push(item);
    notify_host();
  }

  void defer(deferred& work) noexcept {
    // Newest first: an acknowledgement that a link deferred on receipt then finds that the reply,
    // deferred since, has carried it.
    deferred_.push_front(work);
    notify_host();
  }

  void defer_first(deferred& work) noexcept {
    due_.push_front(work);
    notify_host();
  }

  /// Counts an await that need not suspend. False once the running coroutine has had its share.
  [[nodiscard]] bool may_continue() noexcept { return --awaits_left_ > 0; }

  /// Calls `wake` once, when work next arrives. A host's event loop sleeps on that.
  void notify_on_work(std::optional<callback<>> wake) noexcept { wake_host_ = wake; }

  void notify_host() noexcept {
    if (wake_host_) [[unlikely]] {
      wake_host();
    }
  }

  [[nodiscard]] bool has_work() const noexcept {
    return !ready_.empty() || has_yielded() || !deferred_.empty() || !due_.empty();
  }
  [[nodiscard]] bool has_yielded() const noexcept { return !yielded_.empty(); }

  void run_coroutines() {
    ready_.append(yielded_);
    for (int left = resumptions_per_turn; left > 0 && !ready_.empty(); --left) {
      awaits_left_ = awaits_per_resumption;
      std::exchange(ready_.pop().coroutine, {}).resume();
    }
  }

  /// What an action defers with `request()` waits for the next call.
  void run_deferred() {
    due_.take_all_of(deferred_);
    while (!due_.empty()) due_.pop_front().action_();
  }

  /// The clock as of a few turns ago, for those who can't afford to read it.
  time_point recent_time = std::chrono::steady_clock::now();

 private:
  [[gnu::cold, gnu::noinline]] void wake_host() noexcept {
    (*std::exchange(wake_host_, std::nullopt))();
  }

  static constexpr int resumptions_per_turn = 256;
  static constexpr int awaits_per_resumption = 128;

  class queue : pinned {
   public:
    [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }

    void push(runnable& item) noexcept {
      item.next = nullptr;
      *tail_ = &item;
      tail_ = &item.next;
    }

    runnable& pop() noexcept {
      runnable& first = *head_;
      head_ = first.next;
      if (empty()) tail_ = &head_;
      return first;
    }

    void append(queue& other) noexcept {
      if (other.empty()) return;
      *tail_ = std::exchange(other.head_, nullptr);
      tail_ = std::exchange(other.tail_, &other.head_);
    }

   private:
    runnable* head_ = nullptr;
    runnable** tail_ = &head_;
  };

  static inline constinit thread_local scheduler* current_ = nullptr;

  queue ready_;
  queue yielded_;
  intrusive_list<deferred> deferred_;
  intrusive_list<deferred> due_;
  std::optional<callback<>> wake_host_;
  int awaits_left_ = awaits_per_resumption;
};

inline void deferred::request() noexcept {
  if (!linked()) scheduler::current().defer(*this);
}

inline void deferred::request_first() noexcept {
  if (!linked()) scheduler::current().defer_first(*this);
}

/// The answer of an `await_suspend` whose result is already there: false to carry on, or true,
/// with `item` scheduled, when it is other work's turn.
inline bool yield_if_due(runnable& item, std::coroutine_handle<> coroutine) noexcept {
  scheduler& here = scheduler::current();
  if (here.may_continue()) return false;
  item.coroutine = coroutine;
  here.schedule_next_turn(item);
  return true;
}

}  // namespace adverb::detail
