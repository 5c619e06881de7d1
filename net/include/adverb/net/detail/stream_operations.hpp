#pragma once

#include <adverb/net/message.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <coroutine>
#include <cstddef>
#include <optional>
#include <source_location>
#include <span>

// The awaiters of an RPC stream. Most operations complete immediately, and only an operation that
// has to wait creates a coroutine. `co_await` returns `result<void>` for a send, and
// `result<message>` for a receive.

namespace adverb::detail {

class stream_state;

class [[nodiscard]] stream_send {
 public:
  stream_send(const counted_ptr<stream_state>& owner, std::span<const std::byte> bytes) noexcept
      : owner_(owner), bytes_(bytes) {}
  stream_send(const counted_ptr<stream_state>& owner,
              std::span<const std::span<const std::byte>> parts) noexcept
      : owner_(owner), parts_(parts) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) {
    if (!stop_state_of(coroutine).requested() && try_send()) [[likely]] {
      return yield_if_due(place_, coroutine);
    }
    return waiting_.emplace(send_in_turn()).await_suspend(coroutine, where);
  }

  [[gnu::always_inline]] result<void> await_resume() {
    if (waiting_) [[unlikely]] {
      return waiting_->await_resume();
    }
    return {};
  }

 private:
  [[nodiscard]] bool try_send() const noexcept;
  task<result<void>> send_in_turn() const noexcept;

  counted_ptr<stream_state> owner_;
  std::span<const std::byte> bytes_;
  std::span<const std::span<const std::byte>> parts_;
  runnable place_;
  std::optional<task<result<void>>> waiting_;
};

class [[nodiscard]] stream_receive {
 public:
  explicit stream_receive(const counted_ptr<stream_state>& owner) noexcept : owner_(owner) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) {
    if (!stop_state_of(coroutine).requested() && try_receive()) [[likely]] {
      return yield_if_due(place_, coroutine);
    }
    return waiting_.emplace(await_message()).await_suspend(coroutine, where);
  }

  [[gnu::always_inline]] result<message> await_resume() {
    if (waiting_) [[unlikely]] {
      return waiting_->await_resume();
    }
    return std::move(received_);
  }

 private:
  [[nodiscard]] bool try_receive() noexcept;
  task<result<message>> await_message() const noexcept;

  counted_ptr<stream_state> owner_;
  message received_;
  runnable place_;
  std::optional<task<result<message>>> waiting_;
};

}  // namespace adverb::detail
