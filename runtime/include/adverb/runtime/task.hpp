#pragma once

#include <adverb/runtime/detail/expects.hpp>
#include <adverb/runtime/detail/promise.hpp>
#include <adverb/runtime/result.hpp>

#include <bit>
#include <cerrno>
#include <concepts>
#include <coroutine>
#include <cstdint>
#include <utility>

namespace adverb {

namespace detail {
/// A tag that constructs a task whose coroutine frame could not be allocated. Awaiting that task
/// fails with `out_of_resources`.
struct no_frame {};
}  // namespace detail

/// A coroutine that returns a `T` or throws.
///
/// A task starts when it is awaited, and may be awaited only once. Cancelling the coroutine that
/// awaits it cancels the task too. A task that has started must finish before it is destroyed. Only
/// available memory limits how deeply tasks can nest.
template <class T = void>
class [[nodiscard]] task {
 public:
  using promise_type = detail::promise<T>;
  using value_type = T;

  explicit task(detail::no_frame /*tag*/) noexcept
    requires detail::is_result<T>
      : coroutine_(std::coroutine_handle<promise_type>::from_address(
            std::bit_cast<void*>(no_frame_address))) {}
  task(task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, {})) {}

  task& operator=(task&& other) noexcept {
    task taken{std::move(other)};
    std::swap(coroutine_, taken.coroutine_);
    return *this;
  }

  ~task() {
    if (!has_frame()) return;
    if (coroutine_.promise().level() != 0 && coroutine_.done()) [[likely]] {
      coroutine_.destroy();
    } else {
      coroutine_.promise().destroy_without_recursion(coroutine_);
    }
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> caller,
                     std::source_location where = std::source_location::current()) {
    if (!has_frame() || coroutine_.promise().started()) [[unlikely]] {
      detail::expects(address() == no_frame_address, "a task is awaited once");
      return false;
    }
    promise_type& promise = coroutine_.promise();
    promise.adverb_await_site.awaited_at = where;
    promise.adverb_await_site.caller = detail::await_site_of(caller);
    if (promise.descend_from(detail::level_of(caller))) [[unlikely]] {
      promise.start_on_trampoline(coroutine_, caller, detail::stop_state_of(caller));
      return true;
    }
    return promise.start(coroutine_, caller, detail::stop_state_of(caller));
  }

  T await_resume() {
    if constexpr (detail::is_result<T>) {
      if (!has_frame()) [[unlikely]] {
        return error::from_errno(ENOMEM, "start a task");
      }
    }
    return coroutine_.promise().take();
  }

 private:
  friend promise_type;

  explicit task(promise_type& promise) noexcept
      : coroutine_(std::coroutine_handle<promise_type>::from_promise(promise)) {
#if __GNUC__ == 12 && !defined(__clang__)
    promise_type::check_layout(coroutine_.address());
#endif
  }

  /// Adjacent to null, so that one comparison distinguishes a real frame from both null and this
  /// marker.
  static constexpr std::uintptr_t no_frame_address = 1;
  [[nodiscard]] std::uintptr_t address() const noexcept {
    return std::bit_cast<std::uintptr_t>(coroutine_.address());
  }
  [[nodiscard]] bool has_frame() const noexcept { return address() > no_frame_address; }

  std::coroutine_handle<promise_type> coroutine_;
};

/// A task or one of adverb's operations. `when_all`, `when_any`, `when_quorum`, `with_timeout`,
/// `shield` and `reactor::start` accept any such type.
template <class Work>
concept awaitable = std::move_constructible<Work> && requires(Work work) {
  { work.await_ready() } -> std::convertible_to<bool>;
  work.await_resume();
};

/// The type that `co_await` on a `Work` returns.
template <awaitable Work>
using await_result_t = decltype(std::declval<Work&>().await_resume());

template <class T>
task<T> detail::promise<T>::get_return_object() noexcept {
  return task<T>{*this};
}

inline task<void> detail::promise<void>::get_return_object() noexcept { return task<void>{*this}; }

}  // namespace adverb
