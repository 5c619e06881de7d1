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

/// What the awaiters of a channel share. They queue up in place, so any number can wait without an
/// allocation.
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

  /// For a protocol that calls `start` itself. The action may start it again, or destroy it.
  void call_instead_of_resuming(callback<> action) noexcept { on_end_ = action; }

  [[nodiscard]] bool calls_back() const noexcept { return on_end_.has_value(); }

  /// Cancels one that calls back, if it is waiting, and does not call back. Only for those that use
  /// no registered memory, since they end at once.
  void withdraw() noexcept {
    if (!linked()) return;
    on_end_ = callback<>::to<&channel_wait::ignore_end>(this);
    static_cast<stop_listener&>(*this).on_stop();
  }

  /// Ends one that had to wait.
  void complete() noexcept {
    if (!on_end_) return wake();
    const callback<> action = *on_end_;
    action();
  }

  std::optional<error> failure;
  /// It was asked to stop, but the device or the peer may still be using its memory.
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

/// The bytes of a message that are still to be sent, in one piece or in several.
class outgoing_bytes {
 public:
  using gather_list = std::span<const std::span<const std::byte>>;

  explicit outgoing_bytes(std::span<const std::byte> bytes) noexcept
      : size_(bytes.size()), current_(bytes) {}
  explicit outgoing_bytes(gather_list parts) noexcept : later_(parts) {
    for (const std::span<const std::byte> part : parts) size_ += part.size();
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Copies the first `count` bytes, and leaves them out from then on.
  void move_to(std::byte* into, std::size_t count) noexcept;

 private:
  std::uint64_t size_ = 0;
  std::span<const std::byte> current_;
  gather_list later_;
};

/// A send that could not be written at once.
class pending_send final : public channel_wait<pending_send> {
 public:
  enum class stage : std::uint8_t { fresh, streaming, offered, taken };

  pending_send(const counted_ptr<channel_state>& owner, const outgoing_bytes& bytes) noexcept
      : channel_wait(owner), rest(bytes) {}

  /// Says whether it has ended already.
  bool start(bool stopped) noexcept;

  outgoing_bytes rest;
  const region_keys* region = nullptr;  ///< If the message is in registered memory.
  std::optional<remote_slice> offer;    ///< Where the peer may read it for itself.
  std::uint64_t after_writes = 0;
  stage reached = stage::fresh;
  std::uint8_t stream = 0;
  bool is_bulk = false;
  bool may_copy = true;  ///< If not, it is offered or it fails.

 private:
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;
};

/// Writes a small message, if nothing is ahead of it and there is room. Says whether it did.
bool try_send(const counted_ptr<channel_state>& owner, std::span<const std::byte> bytes) noexcept;
bool try_send(const counted_ptr<channel_state>& owner, outgoing_bytes::gather_list parts) noexcept;
[[gnu::always_inline]] inline bool try_send(const counted_ptr<channel_state>& owner,
                                            const registered_slice& memory) noexcept {
  if (!memory.cpu_accessible()) [[unlikely]] {
    return false;
  }
  return try_send(owner, memory.bytes());
}

/// Most sends are done at once, so all that waiting needs is made only when one has to.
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

  // Left to itself, g++ calls this in a large file, which slows small messages by a quarter.
  [[gnu::always_inline]] result<void> await_resume() const noexcept {
    if (pending_ && pending_->failure) [[unlikely]] {
      return *pending_->failure;
    }
    return {};
  }

  /// For a protocol that starts the send itself.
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
  /// Says whether it has ended already.
  bool start(bool stopped) noexcept;

  [[nodiscard]] bool has_room_for(std::uint64_t bytes) const noexcept {
    return owned != nullptr || bytes <= into.size();
  }

  /// Copies a whole message, if there is room for it.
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
  message* owned = nullptr;  ///< In place of that, if the caller takes a `message`.
  std::size_t filled = 0;
  /// How much the CPU may put in `into`: all, or nothing.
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

/// `Value` is the size of what was put in the caller's memory, or else a `message`.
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
