// Bounds the stack that nested tasks use as they start, finish, are stopped and are destroyed.
// Each step still happens before the call that began it returns, with no other task run between.

#include <adverb/runtime/detail/promise.hpp>

#include <exception>
#include <utility>

namespace adverb::detail {
namespace {

/// `co_await unwind_stack{}` carries on from the outermost such await on this thread's stack.
class unwind_stack : public std::suspend_always {
 public:
  void await_suspend(std::coroutine_handle<> coroutine) noexcept {
    place_ = {postponed, coroutine};
    postponed = &place_;
    if (std::exchange(bouncing, true)) return;
    while (postponed != nullptr) std::exchange(postponed, postponed->next)->coroutine.resume();
    bouncing = false;
  }

 private:
  static constinit inline thread_local runnable* postponed = nullptr;
  static constinit inline thread_local bool bouncing = false;

  runnable place_{};
};

/// The return type of a coroutine that starts at once, and frees itself when it ends.
struct relay {
  struct promise_type : pooled_frame {
    relay get_return_object() const noexcept { return {}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_void() const noexcept {}
    void unhandled_exception() const noexcept { std::terminate(); }
  };
};

struct task_start : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> caller) const {
    return promise->start(coroutine, caller, *stop);
  }

  promise_base* promise;
  std::coroutine_handle<> coroutine;
  stop_state* stop;
};

/// Stands between a task and its caller, so that no other task pays for a check as it finishes.
relay run_on_trampoline(task_start start, std::coroutine_handle<> caller) {
  co_await unwind_stack{};
  co_await start;
  co_await unwind_stack{};
  caller.resume();
}

}  // namespace

void promise_base::start_on_trampoline(std::coroutine_handle<> self, std::coroutine_handle<> caller,
                                       stop_state& stop) {
  run_on_trampoline({{}, this, self, &stop}, caller);
}

/// A frame owns the tasks that were its arguments, and those may own others.
void promise_base::destroy_without_recursion(std::coroutine_handle<> self) noexcept {
  constexpr int most_levels = 1024;
  static constinit thread_local int levels = 0;
  static constinit thread_local runnable* postponed = nullptr;

  expects(!started() || self.done(),
          "a running task must not be destroyed: stop it and wait for it");
  if (levels >= most_levels) {
    caller_ = {postponed, self};
    postponed = &caller_;
    return;
  }
  // Of the tasks that have run, only the stack breaks come here.
  const int outer = std::exchange(levels, levels + (started() ? 256 : 1));
  self.destroy();
  while (outer == 0 && postponed != nullptr) {
    const std::coroutine_handle<> next = std::exchange(postponed, postponed->next)->coroutine;
    next.destroy();
  }
  levels = outer;
}

/// Timeouts, shields and scopes each pass a request on from their own listener.
void stop_state::notify() noexcept {
  constexpr int most_levels = 256;
  static constinit thread_local int levels = 0;
  static constinit thread_local stop_state* postponed = nullptr;

  if (levels == most_levels) {
    next_postponed_ = std::exchange(postponed, this);
    return;
  }
  ++levels;
  listener_->on_stop();
  // No coroutine has run meanwhile, so the postponed states are alive, but a wait may have ended.
  while (levels == 1 && postponed != nullptr) {
    stop_listener* const next = std::exchange(postponed, postponed->next_postponed_)->listener_;
    if (next != nullptr) next->on_stop();
  }
  --levels;
}

}  // namespace adverb::detail
