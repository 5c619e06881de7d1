#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/deferred.hpp>
#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <coroutine>
#include <optional>
#include <utility>

namespace adverb::detail {

/// A suspended coroutine's place in the ready queue.
struct runnable {
  runnable* next;  ///< Set as it joins the queue.
  std::coroutine_handle<> coroutine;
};

/// The part of a reactor that operations call inline: what is ready to run, and what is deferred.
class scheduler : pinned {
  class queue;

 public:
  scheduler() = default;

  /// Or none, for null.
  static void make_current(scheduler* chosen) noexcept { current_ = chosen; }
  /// Null on a thread without a reactor.
  static scheduler* of_this_thread() noexcept { return current_; }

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

  /// Schedules several at less cost. Nothing else may be scheduled while it lives, and it does not
  /// wake a host's event loop: a poller needs no such thing, and others call `notify_host`.
  class batch : pinned {
   public:
    explicit batch(scheduler& owner) noexcept : ready_(owner.ready_), tail_(ready_.tail_) {}
    ~batch() {
      *tail_ = nullptr;
      ready_.tail_ = tail_;
    }

    void add(runnable& item) noexcept { *std::exchange(tail_, &item.next) = &item; }

   private:
    queue& ready_;
    runnable** tail_;
  };

  /// Resumes `item` once the reactor has looked for I/O and timers.
  void schedule_next_turn(runnable& item) noexcept {
    yielded_.push(item);
    end_quick_turns();
    notify_host();
  }

  [[gnu::always_inline]] void defer(deferred& work) noexcept { deferred_.request(work); }

  /// Counts an await that need not suspend. False once the running coroutine has had its share.
  [[nodiscard]] bool may_continue() noexcept { return --awaits_left_ > 0; }

  /// Calls `wake` once, when work next arrives. A host's event loop sleeps on that.
  void notify_on_work(std::optional<callback<>> wake) noexcept {
    wake_host_ = wake;
    if (wake) deferred_.use_lists();
  }

  void notify_host() noexcept {
    if (wake_host_) [[unlikely]] {
      wake_host();
    }
  }

  [[nodiscard]] bool has_work() const noexcept {
    return !ready_.empty() || has_yielded() || !deferred_.empty();
  }
  [[nodiscard]] bool has_yielded() const noexcept { return !yielded_.empty(); }

  void make_yielded_ready() noexcept { ready_.append(yielded_); }
  /// The coroutines that are ready will never be resumed.
  void forget_coroutines() noexcept {
    make_yielded_ready();
    while (!ready_.empty()) ready_.pop();
  }

  [[gnu::always_inline]] void run_coroutines() {
    for (int left = resumptions_per_turn; !ready_.empty();) {
      awaits_left_ = awaits_per_resumption;
      std::exchange(ready_.pop().coroutine, {}).resume();
      if (ready_.empty() || --left == 0) break;
    }
  }

  [[gnu::always_inline]] void run_deferred() { deferred_.run(); }

  /// Counts down to the next turn that looks at descriptors, mail and timers.
  int quick_turns_left = 0;
  /// Makes this turn that one.
  void end_quick_turns() noexcept { quick_turns_left = 1; }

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
    friend batch;

    runnable* head_ = nullptr;
    runnable** tail_ = &head_;
  };

  /// Not inline, or a module with hidden visibility would get a copy of its own.
  static constinit thread_local scheduler* current_;

  queue ready_;
  queue yielded_;
  deferred_queue deferred_{callback<>::to<&scheduler::notify_host>(this)};
  std::optional<callback<>> wake_host_;
  int awaits_left_ = awaits_per_resumption;
};

inline void deferred::request() noexcept {
  if (due_in_ == nullptr) scheduler::current().defer(*this);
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
