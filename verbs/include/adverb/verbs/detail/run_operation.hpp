#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/prepared_state.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <coroutine>

namespace adverb::detail {

enum class run_mode : bool { wait, post_and_wait };

/// The awaiter of a prepared request's `execute()` and `completion()`.
template <class Entry>
class [[nodiscard]] run_operation final : public waiter {
 public:
  run_operation(prepared_state<Entry>& chain, run_mode mode) noexcept
      : chain_(chain), mode_(mode) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine,
                     std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    began_ = mode_ == run_mode::wait ? chain_.check_awaitable() : chain_.post(stop.requested());
    if (began_ && chain_.work.in_flight && stop.requested()) began_ = cancelled();
    if (!began_) return proceed(coroutine);

    chain_.awaited = true;
    if (!chain_.work.in_flight) return proceed(coroutine);
    chain_.work.awaited_by = this;
    return suspend(coroutine, stop, where);
  }

  result<work_completion> await_resume() noexcept {
    if (!began_) return began_.error();
    return chain_.take_outcome();
  }

 private:
  static error cancelled() noexcept { return {errc::cancelled, "wait for a completion"}; }

  void report(const wait_report& above) const override {
    report_as(activity_of(chain_.owner, chain_.entries.front().completion.opcode), above);
  }

  void on_stop() noexcept override {
    if (mode_ == run_mode::post_and_wait) return stop(chain_.owner, chain_.work);
    began_ = cancelled();
    chain_.awaited = false;
    chain_.work.awaited_by = nullptr;
    wake();
  }

  prepared_state<Entry>& chain_;
  run_mode mode_;
  result<void> began_;
};

}  // namespace adverb::detail
