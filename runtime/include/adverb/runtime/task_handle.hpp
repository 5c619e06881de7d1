#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/task.hpp>

#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>

namespace adverb {

namespace detail {

struct started_task final : counted {
  stop_boundary* running = nullptr;
  bool stop_requested = false;
  bool finished = false;
};

template <awaitable Work, class Callback>
task<void> run_and_call_back(counted_ptr<started_task> state, std::source_location started_at,
                             Work work, Callback on_result) {
  promise_base* const self = co_await this_promise{};
  self->adverb_await_site.awaited_at = started_at;
  stop_boundary boundary{*self, duration::zero()};
  if (state->stop_requested) boundary.request_stop();
  state->running = &boundary;
  const auto finish = [](started_task* ended) { ended->running = nullptr, ended->finished = true; };
  std::unique_ptr<started_task, decltype(finish)> on_any_exit{&*state};
  if constexpr (std::is_void_v<await_result_t<Work>>) {
    co_await work;
    on_any_exit.reset();
    on_result();
  } else {
    auto outcome = co_await work;
    on_any_exit.reset();
    on_result(std::move(outcome));
  }
}

}  // namespace detail

/// A handle to a task that `reactor::start` started. Use it only on that reactor's thread. It may
/// outlive the task and the reactor. Destroying the handle leaves the task running.
class task_handle {
 public:
  explicit task_handle(detail::counted_ptr<detail::started_task> state) noexcept
      : state_(std::move(state)) {}

  /// Cancels the task. No part of the task runs inside this call, and the callback is still called
  /// with the task's result.
  void request_stop() const noexcept {
    state_->stop_requested = true;
    if (state_->running != nullptr) state_->running->request_stop();
  }

  [[nodiscard]] bool finished() const noexcept { return state_->finished; }

 private:
  detail::counted_ptr<detail::started_task> state_;
};

}  // namespace adverb
