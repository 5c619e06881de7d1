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

/// A suspended coroutine's entry in the ready queue.
struct runnable {
  runnable* next;  ///< Set when the entry is queued.
  std::coroutine_handle<> coroutine;
};

/// The part of a reactor that operations call inline: the queue of coroutines that are ready to
/// run, and the deferred actions. In the names here, a "turn" is one reactor iteration, and a
/// "host" is another event loop that the reactor is embedded in.
class scheduler : pinned {
  class queue;

 public:
  scheduler() = default;

  /// Sets this thread's scheduler. `chosen` may be null.
  static void make_current(scheduler* chosen) noexcept { current_ = chosen; }
  /// Null on a thread without a reactor.
  static scheduler* of_this_thread() noexcept { return current_; }

  static scheduler& current() noexcept {
    expects(current_ != nullptr, "this call needs a reactor on its thread");
    return *current_;
  }

  /// `current` without the check, for code that is reached only when a coroutine is running or
  /// suspended on this thread.
  static scheduler& running() noexcept { return *current_; }

  /// Appends `item` to the ready queue. It is resumed in this iteration, unless the iteration
  /// reaches its limit of resumptions first.
  void schedule(runnable& item) noexcept {
    ready_.push(item);
    notify_host();
  }

  /// Schedules several coroutines more cheaply than `schedule` does. Nothing else may be scheduled
  /// while the batch exists. A batch does not wake a host's event loop: a poller does not need to,
  /// and any other caller must call `notify_host`.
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

  /// Resumes `item` after the reactor has next checked for I/O and timers.
  void schedule_next_turn(runnable& item) noexcept {
    yielded_.push(item);
    end_quick_turns();
    notify_host();
  }

  [[gnu::always_inline]] void defer(deferred& work) noexcept { deferred_.request(work); }

  /// Counts an await that completes without suspending. Returns false once the running coroutine
  /// has used up its quota of such awaits, and must yield.
  [[nodiscard]] bool may_continue() noexcept { return --awaits_left_ > 0; }

  /// Calls `wake` once, when work next arrives. This is how a sleeping host's event loop is woken.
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
  /// Empties the ready queue without resuming its coroutines.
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

  /// The number of iterations until the next one that checks file descriptors, the mailbox and
  /// timers. The "quick" iterations in between skip those checks.
  int quick_turns_left = 0;
  /// Makes the current iteration do those checks.
  void end_quick_turns() noexcept { quick_turns_left = 1; }

  /// The time as of a few iterations ago, for code that can't afford to read the clock.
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

  /// Not `inline`, because a shared library with hidden visibility would then get its own copy.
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

/// The return value for an `await_suspend` whose result is already available. Normally returns
/// false, so that the coroutine continues. If the coroutine has used up its quota of such awaits,
/// schedules it through `item` for the next iteration, and returns true.
inline bool yield_if_due(runnable& item, std::coroutine_handle<> coroutine) noexcept {
  scheduler& here = scheduler::current();
  if (here.may_continue()) return false;
  item.coroutine = coroutine;
  here.schedule_next_turn(item);
  return true;
}

}  // namespace adverb::detail
