#pragma once

#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/detail/stop_state.hpp>

#include <concepts>
#include <coroutine>
#include <cstdint>
#include <exception>
#include <optional>
#include <utility>

namespace adverb {
template <class T>
class task;
}

namespace adverb::detail {

/// What the promises of all tasks share: whom to resume, the stop state and an exception.
class promise_base : public pooled_frame {
 public:
  struct resume_caller : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) const noexcept {
      const std::coroutine_handle<> caller = self.promise().caller_.coroutine;
      return caller ? caller : std::noop_coroutine();
    }
  };

  std::suspend_always initial_suspend() const noexcept { return {}; }
  resume_caller final_suspend() const noexcept { return {}; }
  void unhandled_exception() noexcept { exception_ = std::current_exception(); }

  [[nodiscard]] stop_state& adverb_stop_state() const noexcept { return *stop_; }
  void use_stop_state(stop_state& stop) noexcept { stop_ = &stop; }
  [[nodiscard]] bool started() const noexcept { return stop_ != nullptr; }

  /// Runs the task up to its first suspension, and says whether the caller must suspend too.
  ///
  /// A task that finishes at once returns here instead of transferring to its caller: g++ makes
  /// that transfer a tail call only when it optimizes, so a loop would overflow the stack.
  bool start(std::coroutine_handle<> self, std::coroutine_handle<> caller, stop_state& stop) {
    stop_ = &stop;
    self.resume();
    if (self.done()) return yield_if_due(caller_, caller);
    caller_.coroutine = caller;
    return true;
  }

  /// Counts this task as one level below its caller, and says whether that makes it a stack break.
  ///
  /// Starting, finishing and destroying nested tasks all recurse. So every 256th level is a stack
  /// break, where a trampoline unwinds the stack before the recursion goes on.
  [[nodiscard]] bool descend_from(std::uint8_t callers_level) noexcept {
    level_ = static_cast<std::uint8_t>(callers_level + 1);
    return level_ == 0;
  }
  /// Modulo 256. It is 0 for a stack break, and for a task that has not started.
  [[nodiscard]] std::uint8_t level() const noexcept { return level_; }

  /// In place of `start`, for a stack break. The caller must suspend, and may have been resumed
  /// already.
  [[gnu::cold]] void start_on_trampoline(std::coroutine_handle<> self,
                                         std::coroutine_handle<> caller, stop_state& stop);
  /// In place of `self.destroy()`, for a task whose level is 0. One that is running asserts.
  void destroy_without_recursion(std::coroutine_handle<> self) noexcept;

  await_site adverb_await_site;

 protected:
  void rethrow_if_failed() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  runnable caller_;
  stop_state* stop_ = nullptr;
  std::exception_ptr exception_;
  std::uint8_t level_ = 0;
};

template <class Promise>
std::uint8_t level_of(std::coroutine_handle<Promise> coroutine) noexcept {
  if constexpr (std::derived_from<Promise, promise_base>) {
    return coroutine.promise().level();
  } else {
    return 0;
  }
}

template <class T>
class promise : public promise_base {
 public:
  task<T> get_return_object() noexcept;

  template <std::convertible_to<T> Value = T>
  void return_value(Value&& value) {
    value_.emplace(std::forward<Value>(value));
  }

  T take() {
    rethrow_if_failed();
    return std::move(*value_);
  }

 private:
  std::optional<T> value_;
};

template <>
class promise<void> : public promise_base {
 public:
  task<void> get_return_object() noexcept;
  void return_void() const noexcept {}
  void take() const { rethrow_if_failed(); }
};

/// `co_await this_promise{}` gives a task its own promise, without suspending.
class this_promise {
 public:
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <std::derived_from<promise_base> Promise>
  bool await_suspend(std::coroutine_handle<Promise> self) noexcept {
    promise_ = &self.promise();
    return false;
  }

  [[nodiscard]] promise_base* await_resume() const noexcept { return promise_; }

 private:
  promise_base* promise_ = nullptr;
};

/// `co_await describe_as{doing}` has a task's waits listed as `doing`, which must last as it does.
class describe_as : public std::suspend_always {
 public:
  explicit describe_as(const activity& doing) noexcept : doing_(&doing) {}

  template <std::derived_from<promise_base> Promise>
  bool await_suspend(std::coroutine_handle<Promise> self) const noexcept {
    self.promise().adverb_await_site.doing = doing_;
    return false;
  }

 private:
  const activity* doing_;
};

}  // namespace adverb::detail
