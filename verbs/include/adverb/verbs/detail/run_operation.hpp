#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/prepared_state.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <coroutine>
#include <optional>

namespace adverb::detail {

enum class run_mode : bool { wait, post_and_wait };

/// The awaiter of a prepared request's `execute()` and `completion()`. `co_await` returns
/// `result<work_completion>`.
template <class Entry>
class [[nodiscard]] run_operation final : public waiter {
 public:
  run_operation(prepared_state<Entry>& chain, run_mode mode) noexcept
      : chain_(chain), mode_(mode) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    scheduler* const here = scheduler::of_this_thread();
    prepared_state<Entry>& chain = chain_;
    failure_.reset();
    if (mode_ == run_mode::post_and_wait && !stop.requested() && chain.try_repeat(this, here))
        [[likely]] {
      chain.awaited = true;
      return suspend(coroutine, stop, where, *here);
    }
    return begin(coroutine, where);
  }

  [[gnu::always_inline]] result<work_completion> await_resume() noexcept {
    if (failure_) [[unlikely]] {
      return own_failure();
    }
    return chain_.take_outcome();
  }

 private:
  static error cancelled() noexcept { return {errc::cancelled, "wait for a completion"}; }

  [[gnu::cold, gnu::noinline]] result<work_completion> own_failure() const noexcept {
    return *failure_;
  }

  template <class Promise>
  [[gnu::noinline]] bool begin(std::coroutine_handle<Promise> coroutine,
                               std::source_location where) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    const result<void> began =
        mode_ == run_mode::wait ? chain_.check_awaitable() : chain_.post(stop.requested());
    if (!began) {
      failure_ = began.error();
    } else if (chain_.in_flight() && stop.requested()) {
      failure_ = cancelled();
    }
    if (failure_) return proceed(coroutine);

    chain_.awaited = true;
    if (!chain_.in_flight()) return proceed(coroutine);
    chain_.run().back().awaited_by = this;
    return suspend(coroutine, stop, where);
  }

  void report(const wait_report& above) const override {
    report_as(chain_.queue_pair().describe(chain_.entries.front().kind()), above);
  }

  void on_stop() noexcept override {
    if (mode_ == run_mode::post_and_wait) return chain_.queue_pair().stop(chain_.run());
    failure_ = cancelled();
    chain_.awaited = false;
    chain_.run().back().awaited_by = nullptr;
    wake();
  }

  prepared_state<Entry>& chain_;
  run_mode mode_;
  std::optional<error> failure_;
};

}  // namespace adverb::detail
