#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shutdown_hook.hpp>
#include <adverb/runtime/poller.hpp>
#include <adverb/runtime/reactor.hpp>

#include <memory>
#include <optional>

#include "backend.hpp"
#include "frame_recycling.hpp"
#include "host_link.hpp"
#include "spin_policy.hpp"
#include "timer_queue.hpp"

namespace adverb::detail {

/// The loop behind a `reactor`. It checks each source of work in rotation, and waits when none has
/// any.
///
/// In the names here, a "turn" is one reactor iteration. A full iteration runs the ready coroutines
/// and the deferred actions, and then checks file descriptors, the mailbox, the pollers and, at
/// intervals, the timers. A quick iteration checks only the pollers.
class event_loop : pinned {
 public:
  event_loop(reactor& owner, reactor_options options, virtual_time* clock = nullptr);
  ~event_loop();

  [[nodiscard]] static event_loop& current() noexcept;
  /// Whether the caller is inside an iteration of this thread's loop. Always false for a loop that
  /// was inherited through `fork`.
  [[nodiscard]] static bool runs_on_this_thread() noexcept;

  /// Called in the child after `fork`. Marks this thread's loop, if it has one, as inherited. An
  /// inherited loop has no kernel back end and none of the parent's work, and throws instead of
  /// waiting. It is never destroyed, since the parent's coroutines still refer to it. It is the
  /// thread's current loop whenever the child has no newer one.
  static void on_fork_in_child() noexcept;
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }

  /// Runs iterations until `done()` returns true, and waits between them according to the wait
  /// policy. `done` is not called between quick iterations, so code that makes it true should call
  /// `scheduler::end_quick_turns`.
  template <class Done>
  void run_until(Done done) {
    enter();
    while (!done()) {
      if (pollers_had_work_ && !scheduler_.has_yielded()) {
        take_quick_turns();
      } else if (!turn()) {
        wait();
      }
    }
    leave();
  }

  /// Throws if this loop is inherited, and either is already running or has been replaced by a
  /// newer loop.
  void check_runnable() const;
  /// For a reactor that is embedded in another event loop, the host. Runs a few iterations and
  /// returns without waiting. The host then waits on `host_fd()`.
  void run_for_host();
  [[nodiscard]] int host_fd();

  enum class place : bool { last, first };
  void add_poller(poller& source, place where = place::last);
  void remove_poller(poller& source) noexcept;
  void add_timer(timer& item, time_point deadline) noexcept;
  void add_shutdown_hook(shutdown_hook& hook) noexcept { shutdown_hooks_.push_back(hook); }
  void add_closing_hook(closing_hook& hook, place where) noexcept;
  /// Calls the closing hooks that are due. Returns true once every hook that was called has
  /// disabled itself.
  [[nodiscard]] bool close_connections() noexcept;

  /// Null once the `reactor` of an inherited loop has been destroyed.
  [[nodiscard]] reactor* owner() const noexcept { return owner_; }
  void on_owner_gone() noexcept { owner_ = nullptr; }
  [[nodiscard]] task_group& tasks() noexcept { return tasks_; }
  [[nodiscard]] backend& kernel() const noexcept { return *kernel_; }
  [[nodiscard]] backend_info describe_backend() const;
  [[nodiscard]] std::uint64_t sleeps() const noexcept { return sleeps_; }
  [[nodiscard]] const std::shared_ptr<mail_queue>& mail() const noexcept { return mail_; }

 private:
  // Reading the clock costs as much as an idle iteration, so timers are checked only after a
  // certain amount of "effort". An idle iteration counts as 1.
  static constexpr int effort_per_clock_reading = 32;
  static constexpr int effort_of_a_working_turn = 8;
  static constexpr int quick_turns_per_full_turn = 16;
  /// Used when a timer is due soon. Iterations can be long, and a timer is late by all the
  /// iterations that pass without a reading of the clock.
  static constexpr int quick_turns_before_a_near_timer = 4;

  void on_pollers_changed() noexcept;
  [[nodiscard]] bool is_near(time_point deadline) const noexcept;
  static void make_current(event_loop* loop) noexcept;
  void run_shutdown_hooks() noexcept;
  void forget_work() noexcept;
  [[noreturn]] void refuse_to_wait();
  void enter() noexcept;
  void leave() noexcept;
  /// Runs quick iterations while the pollers keep finding work, up to a limit.
  void take_quick_turns();
  template <class Poll>
  void take_quick_turns(Poll poll);
  void count_quick_turns() noexcept;

  [[gnu::always_inline]] bool poll_all() noexcept {
    bool found = false;
    // The cursor is a member, because a poll may add or remove pollers.
    for (poller* source = pollers_; source != nullptr; source = next_to_poll_) {
      next_to_poll_ = source->next_in_loop_;
      found |= source->poll();
    }
    return found;
  }

  /// Runs one full iteration. Returns true if there was work.
  bool turn();
  /// The second half of a full iteration, which checks every source of new work. `worked` is
  /// whether the first half ran anything. Returns true if either half had work.
  bool look_everywhere(bool worked);
  /// Reads the clock and fires the timers that are due. Returns true if any fired.
  bool read_clock();
  void wait();
  bool spin_for(duration limit);
  bool prepare_to_sleep();
  void disarm_pollers() noexcept;

  reactor* owner_;
  virtual_time* clock_;
  scheduler scheduler_;
  chosen_backend backend_;
  backend* kernel_ = backend_.kernel.get();
  timer_queue timers_;
  spin_policy policy_;
  poller* pollers_ = nullptr;
  poller* next_to_poll_ = nullptr;
  intrusive_list<shutdown_hook> shutdown_hooks_;
  intrusive_list<closing_hook> to_close_first_;
  intrusive_list<closing_hook> to_close_last_;
  intrusive_list<closing_hook> closing_;
  std::shared_ptr<mail_queue> mail_;
  std::optional<host_link> host_;
  /// Freeing a frame into this cache can start a timer. So the cache must be destroyed before the
  /// members above, whose destructors may free frames.
  std::optional<frame_recycling> frames_{std::in_place};
  task_group tasks_;
  process_stamp process_;
  std::uint64_t sleeps_ = 0;
  int effort_until_clock_ = 0;
  bool pollers_had_work_ = false;  ///< In the last full iteration.
  bool running_ = false;
  bool armed_ = false;
  bool pollers_changed_ = false;
};

}  // namespace adverb::detail
