#pragma once

#include <adverb/net/message.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <algorithm>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <span>
#include <utility>

namespace adverb::detail {

class channel_state;

/// The base of a channel's send and receive awaiters. The awaiters themselves are the nodes of the
/// channel's queues, so any number can wait without an allocation.
template <class Derived>
class channel_wait : public waiter, public list_node {
 public:
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    const bool done = static_cast<Derived&>(*this).start(stop.requested());
    return done ? proceed(coroutine) : suspend(coroutine, stop, where);
  }

  /// Makes completion call `action` instead of resuming a coroutine, for a protocol that calls
  /// `start` itself. `action` may restart or destroy this object.
  void call_instead_of_resuming(callback<> action) noexcept { on_end_ = action; }

  [[nodiscard]] bool calls_back() const noexcept { return on_end_.has_value(); }

  /// Cancels a waiting operation that has a callback, without calling the callback. Use it only if
  /// the operation uses no registered memory, since only then does cancellation end it immediately.
  void withdraw() noexcept {
    if (!linked()) return;
    on_end_ = callback<>::to<&channel_wait::ignore_end>(this);
    static_cast<stop_listener&>(*this).on_stop();
  }

  /// Completes an operation that had to wait, by waking its coroutine or calling its callback.
  void complete() noexcept {
    if (!on_end_) return wake();
    const callback<> action = *on_end_;
    action();
  }

  std::optional<error> failure;
  /// The operation was cancelled, but the device or the peer may still be accessing its memory.
  bool stopping = false;

 protected:
  counted_ptr<channel_state> owner_;

 private:
  friend Derived;
  explicit channel_wait(counted_ptr<channel_state> owner) noexcept : owner_(std::move(owner)) {}
  channel_wait(channel_wait&&) noexcept = default;
  ~channel_wait() = default;

  void ignore_end() noexcept {}

  std::optional<callback<>> on_end_;
};

/// The part of a message that is still to be sent, as one span or a gather list.
class outgoing_bytes {
 public:
  using gather_list = std::span<const std::span<const std::byte>>;

  explicit outgoing_bytes(std::span<const std::byte> bytes) noexcept
      : size_(bytes.size()), current_(bytes) {}
  explicit outgoing_bytes(gather_list parts) noexcept : later_(parts) {
    for (const std::span<const std::byte> part : parts) size_ += part.size();
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Copies the next `count` bytes to `into`, and advances past them.
  void move_to(std::byte* into, std::size_t count) noexcept;

 private:
  std::uint64_t size_ = 0;
  std::span<const std::byte> current_;
  gather_list later_;
};

/// A send that could not be written to a packet immediately. docs/architecture.md describes its
/// stages, under "A large message".
class pending_send final : public channel_wait<pending_send> {
 public:
  enum class stage : std::uint8_t { fresh, streaming, offered, taken };

  pending_send(const counted_ptr<channel_state>& owner, const outgoing_bytes& bytes) noexcept
      : channel_wait(owner), rest(bytes) {}

  /// Returns true if the send has already succeeded or failed, so that the caller need not wait.
  bool start(bool stopped) noexcept;

  outgoing_bytes rest;
  const region_keys* region = nullptr;  ///< Set if the message is in registered memory.
  std::optional<remote_slice> offer;    ///< Where the peer can READ the message.
  std::uint64_t after_writes = 0;
  stage reached = stage::fresh;
  std::uint8_t stream = 0;
  bool is_bulk = false;
  bool may_copy = true;  ///< If false, the send fails unless the peer READs the message.

 private:
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;
};

/// Copies a small message into a packet, if nothing must be sent before it and there is space.
/// Returns true on success.
bool try_send(const counted_ptr<channel_state>& owner, std::span<const std::byte> bytes) noexcept;
bool try_send(const counted_ptr<channel_state>& owner, outgoing_bytes::gather_list parts) noexcept;
[[gnu::always_inline]] inline bool try_send(const counted_ptr<channel_state>& owner,
                                            const registered_slice& memory) noexcept {
  if (!memory.cpu_accessible()) [[unlikely]] {
    return false;
  }
  return try_send(owner, memory.bytes());
}

/// The awaiter of `channel::send`. `co_await` returns `result<void>`. Most sends complete
/// immediately, so the `pending_send` is constructed only if this one has to wait.
class [[nodiscard]] message_send {
 public:
  message_send(const counted_ptr<channel_state>& owner, const registered_slice& memory) noexcept
      : owner_(owner), memory_(memory), hold_(origin_of(memory).cell) {}
  message_send(const counted_ptr<channel_state>& owner, std::span<const std::byte> bytes) noexcept
      : message_send(owner, unregistered({const_cast<std::byte*>(bytes.data()), bytes.size()})) {}
  message_send(const counted_ptr<channel_state>& owner, outgoing_bytes::gather_list parts) noexcept
      : owner_(owner), parts_(parts) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) noexcept {
    if (!stop_state_of(coroutine).requested() &&
        (parts_.empty() ? try_send(owner_, memory_) : try_send(owner_, parts_))) [[likely]] {
      return yield_if_due(place_, coroutine);
    }
    return make_pending().await_suspend(coroutine, where);
  }

  // Without `always_inline`, g++ does not inline this function in a large file, which slows small
  // messages by a quarter.
  [[gnu::always_inline]] result<void> await_resume() const noexcept {
    if (pending_ && pending_->failure) [[unlikely]] {
      return *pending_->failure;
    }
    return {};
  }

  /// For a protocol that calls `pending_send::start` itself.
  pending_send& make_pending() noexcept;

 private:
  counted_ptr<channel_state> owner_;
  registered_slice memory_;
  outgoing_bytes::gather_list parts_;
  buffer_hold hold_;
  runnable place_;
  std::optional<pending_send> pending_;
};

class pending_receive : public channel_wait<pending_receive> {
 public:
  /// Returns true if the receive has already succeeded or failed, so that the caller need not wait.
  bool start(bool stopped) noexcept;

  [[nodiscard]] bool has_room_for(std::uint64_t bytes) const noexcept {
    return owned != nullptr || bytes <= into.size();
  }

  /// Copies a whole message to the destination. Returns false if it does not fit, or if the
  /// allocation fails.
  [[nodiscard, gnu::always_inline]] bool try_fill(std::span<const std::byte> bytes) noexcept {
    if (owned != nullptr) {
      try {
        *owned = message::copy_of(bytes);
      } catch (const std::bad_alloc&) {
        return false;
      }
      return true;
    }
    if (bytes.size() > copy_limit) return false;
    filled = bytes.size();
    std::copy_n(bytes.data(), bytes.size(), into.bytes().data());
    return true;
  }

  registered_slice into;     ///< The caller's memory.
  message* owned = nullptr;  ///< Used instead of `into` if the caller receives a `message`.
  std::size_t filled = 0;
  /// How many bytes the CPU may copy to `into`: its whole size, or 0 if the CPU can't write to it.
  std::size_t copy_limit = into.cpu_accessible() && is_writable(into) ? into.size() : 0;

 protected:
  pending_receive(const counted_ptr<channel_state>& owner, const registered_slice& memory) noexcept
      : channel_wait(owner), into(memory), hold_(origin_of(memory).cell) {}
  pending_receive(pending_receive&&) noexcept = default;
  ~pending_receive() = default;

 private:
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;

  buffer_hold hold_;
};

/// The awaiter of `channel::receive`. `co_await` returns `result<Value>`, where `Value` is either
/// the number of bytes written to the caller's memory, or a `message`.
template <class Value>
class [[nodiscard]] message_receive final : public pending_receive {
 public:
  message_receive(const counted_ptr<channel_state>& owner, const registered_slice& memory) noexcept
      : pending_receive(owner, memory) {}

  [[gnu::always_inline]] result<Value> await_resume() const noexcept {
    if (failure) [[unlikely]] {
      return *failure;
    }
    return filled;
  }
};

template <>
class [[nodiscard]] message_receive<message> final : public pending_receive {
 public:
  explicit message_receive(const counted_ptr<channel_state>& owner) noexcept
      : pending_receive(owner, {}) {
    owned = &received_;
  }

  message_receive(message_receive&& other) noexcept : pending_receive(std::move(other)) {
    owned = &received_;
  }

  [[gnu::always_inline]] result<message> await_resume() noexcept {
    if (failure) [[unlikely]] {
      return *std::exchange(failure, std::nullopt);
    }
    return std::move(received_);
  }

 private:
  message received_;
};

}  // namespace adverb::detail
