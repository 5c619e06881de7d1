#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/detail/result_traits.hpp>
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

/// The common part of every task's promise: the caller to resume, the cancellation state, and any
/// exception that the task threw.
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

  /// Runs the task up to its first suspension. Returns true if the caller must suspend too.
  ///
  /// A task that finishes without suspending returns here, instead of resuming its caller by
  /// symmetric transfer. g++ compiles that transfer as a tail call only when it optimizes, so a
  /// loop that awaits such tasks would overflow the stack.
  bool start(std::coroutine_handle<> self, std::coroutine_handle<> caller, stop_state& stop) {
    stop_ = &stop;
    self.resume();
    if (self.done()) return yield_if_due(caller_, caller);
    caller_.coroutine = caller;
    return true;
  }

  /// Sets this task's nesting level to one more than its caller's. Returns true if that makes the
  /// task a stack break.
  ///
  /// Starting, finishing and destroying nested tasks are all recursive. To bound the stack depth,
  /// every 256th level is a "stack break", where a trampoline unwinds the stack before the
  /// recursion continues.
  [[nodiscard]] bool descend_from(std::uint8_t callers_level) noexcept {
    level_ = static_cast<std::uint8_t>(callers_level + 1);
    return level_ == 0;
  }
  /// The nesting level, modulo 256. It is 0 for a stack break, and for a task that has not started.
  [[nodiscard]] std::uint8_t level() const noexcept { return level_; }

  /// Replaces `start` for a stack break. The caller must suspend, and may already have been resumed
  /// when this function returns.
  [[gnu::cold]] void start_on_trampoline(std::coroutine_handle<> self,
                                         std::coroutine_handle<> caller, stop_state& stop);
  /// Replaces `self.destroy()` for a task whose level is 0. Aborts if the task has started and not
  /// finished.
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

  /// `co_return errc::aborted;` is a failure, unless the code converts to the result's value. This
  /// is no constructor of `result`, which would make overloads on `error` and `result` ambiguous.
  template <std::same_as<errc> Code>
    requires(is_result<T> && !std::convertible_to<Code, T>)
  void return_value(Code code) noexcept {
    value_.emplace(error{code});
  }

  T take() {
    rethrow_if_failed();
    expects(value_.has_value(), "a task with a value ends in co_return, even as `co_return {};`");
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

/// `co_await this_promise{}` returns a pointer to the calling task's promise, without suspending.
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

/// After `co_await describe_as{doing}`, `reactor::outstanding` lists whatever the task waits for as
/// `doing`. `doing` must stay alive for as long as the task can wait.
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
