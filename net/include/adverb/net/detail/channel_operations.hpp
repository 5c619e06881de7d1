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
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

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

  std::optional<callback<>> on_end_;
};

class [[nodiscard]] message_send final : public channel_wait<message_send> {
 public:
  enum class stage : std::uint8_t { fresh, streaming, offered, taken };
  using gather_list = std::span<const std::span<const std::byte>>;

  message_send(const counted_ptr<channel_state>& owner, std::span<const std::byte> bytes) noexcept
      : channel_wait(owner), remaining(bytes.size()), current_(bytes) {}
  message_send(const counted_ptr<channel_state>& owner, gather_list parts) noexcept
      : channel_wait(owner), later_(parts) {
    for (const std::span<const std::byte> part : parts) remaining += part.size();
  }
  [[gnu::always_inline]] message_send(const counted_ptr<channel_state>& owner,
                                      const registered_slice& memory)
      : message_send(owner, memory.bytes()) {
    // Below this, copying costs less than the two more round trips.
    constexpr std::uint64_t smallest_offer = 128U << 10U;
    region = origin_of(memory).region;
    hold_ = buffer_hold{origin_of(memory).cell};
    if (memory.size() >= smallest_offer) prepare_offer(memory);
  }

  /// Says whether it has ended already.
  bool start(bool stopped) noexcept;

  result<void> await_resume() const noexcept {
    if (failure) [[unlikely]] {
      return *failure;
    }
    return {};
  }

  /// Moves the next `count` bytes of the message to `into`.
  void copy_next(std::byte* into, std::size_t count) noexcept;

  /// The same for all of a message of which nothing was moved yet.
  void copy_all(std::byte* into) const noexcept {
    if (!later_.empty()) return gather_all(into);
    std::copy_n(current_.data(), current_.size(), into);
  }

  std::uint64_t remaining = 0;
  const region_keys* region = nullptr;  ///< If the message is in registered memory.
  /// Where the peer may read the message for itself.
  std::optional<remote_slice> offer;
  stage reached = stage::fresh;
  // These are set if it can't be written at once.
  bool is_bulk = false;
  std::uint8_t stream = 0;
  std::uint64_t after_writes = 0;

 private:
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;

  void prepare_offer(registered_slice memory);
  void gather_all(std::byte* into) const noexcept;

  std::span<const std::byte> current_;
  gather_list later_;
  buffer_hold hold_;
};

class pending_receive : public channel_wait<pending_receive> {
 public:
  /// Says whether it has ended already.
  bool start(bool stopped) noexcept;

  [[nodiscard]] bool has_room_for(std::uint64_t bytes) const noexcept {
    return takes_ownership || bytes <= into.size();
  }

  /// Copies a whole message, if there is room for it.
  [[nodiscard, gnu::always_inline]] bool try_fill(std::span<const std::byte> bytes) noexcept {
    if (takes_ownership) {
      owned = message::copy_of(bytes);
      return true;
    }
    if (bytes.size() > into.size()) return false;
    filled = bytes.size();
    std::copy_n(bytes.data(), bytes.size(), into.bytes().data());
    return true;
  }

  /// The caller's memory, unless it takes a `message`.
  registered_slice into;
  bool takes_ownership;
  std::size_t filled = 0;
  message owned;

 protected:
  pending_receive(const counted_ptr<channel_state>& owner, const registered_slice& memory,
                  bool gives_message) noexcept
      : channel_wait(owner), into(memory), takes_ownership(gives_message), hold_(origin_of(memory).cell) {}
  pending_receive(pending_receive&&) noexcept = default;
  ~pending_receive() = default;

 private:
  void on_stop() noexcept override;
  void report(const wait_report& above) const override;

  buffer_hold hold_;
};

/// `Value` is a `message`, or the size of what was put in the caller's memory.
template <class Value>
class [[nodiscard]] message_receive final : public pending_receive {
 public:
  message_receive(const counted_ptr<channel_state>& owner, const registered_slice& memory) noexcept
      : pending_receive(owner, memory, std::same_as<Value, message>) {}

  result<Value> await_resume() noexcept {
    if (failure) [[unlikely]] {
      return *failure;
    }
    if constexpr (std::same_as<Value, message>) {
      return std::move(owned);
    } else {
      return filled;
    }
  }
};

}  // namespace adverb::detail
