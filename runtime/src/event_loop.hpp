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

/// Takes turns among a reactor's sources of work, and waits when none has any.
class event_loop : pinned {
 public:
  event_loop(reactor& owner, reactor_options options, virtual_time* clock = nullptr);
  ~event_loop();

  [[nodiscard]] static event_loop& current() noexcept;
  /// Whether the caller is inside a turn of this thread's loop, and that is not an inherited one.
  [[nodiscard]] static bool runs_on_this_thread() noexcept;

  /// Makes this thread's loop an inherited one, if there is any. That has no kernel back end and
  /// none of the parent's work, and throws where it would wait. It is never destroyed, since the
  /// parent's coroutines still refer to it, and it is the thread's loop whenever there is no newer
  /// one.
  static void on_fork_in_child() noexcept;
  [[nodiscard]] bool is_inherited() const noexcept { return process_.is_inherited(); }

  /// Takes turns, waiting between them as the policy says, until `done()`. That is asked only
  /// before a full turn, so what makes it true should call `scheduler::end_quick_turns`.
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

  /// Throws if it is inherited, and is running already or has a newer one in its place.
  void check_runnable() const;
  /// Takes a few turns, and leaves it to the host to wait on `host_fd()`.
  void run_for_host();
  [[nodiscard]] int host_fd();

  enum class place : bool { last, first };
  void add_poller(poller& source, place where = place::last);
  void remove_poller(poller& source) noexcept;
  void add_timer(timer& item, time_point deadline) noexcept;
  void add_shutdown_hook(shutdown_hook& hook) noexcept { shutdown_hooks_.push_back(hook); }
  void add_closing_hook(closing_hook& hook, place where) noexcept;
  /// Calls the closing hooks that are due, and says whether all are disabled.
  [[nodiscard]] bool close_connections() noexcept;

  /// Null once an inherited one is gone.
  [[nodiscard]] reactor* owner() const noexcept { return owner_; }
  void on_owner_gone() noexcept { owner_ = nullptr; }
  [[nodiscard]] task_group& tasks() noexcept { return tasks_; }
  [[nodiscard]] backend& kernel() const noexcept { return *kernel_; }
  [[nodiscard]] backend_info describe_backend() const;
  [[nodiscard]] std::uint64_t sleeps() const noexcept { return sleeps_; }
  [[nodiscard]] const std::shared_ptr<mail_queue>& mail() const noexcept { return mail_; }

 private:
  // Reading the clock costs as much as an idle turn, so timers are looked at only after so much
  // effort.
  static constexpr int effort_per_clock_reading = 32;
  static constexpr int effort_of_a_working_turn = 8;
  static constexpr int quick_turns_per_full_turn = 16;
  /// Turns can be long, and a timer is late by as many as pass without a reading of the clock.
  static constexpr int quick_turns_before_a_near_timer = 4;

  void on_pollers_changed() noexcept;
  [[nodiscard]] bool is_near(time_point deadline) const noexcept;
  static void make_current(event_loop* loop) noexcept;
  void run_shutdown_hooks() noexcept;
  void forget_work() noexcept;
  [[noreturn]] void refuse_to_wait();
  void enter() noexcept;
  void leave() noexcept;
  /// While pollers keep finding work, most turns leave descriptors, mail and timers for later.
  void take_quick_turns();
  template <class Poll>
  void take_quick_turns(Poll poll);
  void count_quick_turns() noexcept;

  [[gnu::always_inline]] bool poll_all() noexcept {
    bool found = false;
    // Through a member, as a poll may add or remove pollers.
    for (poller* source = pollers_; source != nullptr; source = next_to_poll_) {
      next_to_poll_ = source->next_in_loop_;
      found |= source->poll();
    }
    return found;
  }

  /// A full turn. Says whether there was work.
  bool turn();
  /// The second half of a full turn. `worked` is what the first half found.
  bool look_everywhere(bool worked);
  /// Says whether a timer fired.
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
  /// It starts timers, so it must go before the members above can free a frame.
  std::optional<frame_recycling> frames_{std::in_place};
  task_group tasks_;
  process_stamp process_;
  std::uint64_t sleeps_ = 0;
  int effort_until_clock_ = 0;
  bool pollers_had_work_ = false;  ///< In the last full turn.
  bool running_ = false;
  bool armed_ = false;
  bool pollers_changed_ = false;
};

}  // namespace adverb::detail
