#pragma once

#include <adverb/net/channel_budget.hpp>
#include <adverb/net/message.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstdint>
#include <list>

#include "stream_wire.hpp"

namespace adverb::detail {

/// The messages that a stream has yet to receive, and the credit that it grants for more.
///
/// The window grows only when it is what makes the reader wait, and is charged to the server's
/// budget before it is granted. So a stream that is not read never holds its channel up.
class stream_inbox : pinned {
 public:
  /// `on_grant` is called when `granted` has risen.
  stream_inbox(const channel& from, std::uint64_t first_window, std::uint64_t window_limit,
               callback<> on_grant) noexcept;

  [[nodiscard]] std::uint64_t granted() const noexcept { return granted_; }
  [[nodiscard]] bool empty() const noexcept { return front_credit_ == 0; }
  /// Whether the sender has finished, and every message has been taken.
  [[nodiscard]] bool is_complete() const noexcept { return is_finished_ && empty(); }

  /// These give an error for what the peer must not send. `add` takes a whole `data` or `batch`.
  result<void> add(rpc_kind kind, message arrived);
  result<void> on_update(const stream_update& update) noexcept;
  /// Whether it holds more than its window, and the budget has no room for that.
  [[nodiscard]] bool is_over_budget() const noexcept;

  /// Must not be empty. Throws `std::bad_alloc`, with nothing taken.
  [[gnu::always_inline]] message take() {
    if (batch_.empty()) return take_whole();
    batched_length length = 0;
    get<0>(batch_.first<sizeof length>(), length);
    message copy = message::copy_of(batch_.subspan(sizeof length, length));
    batch_ = batch_.subspan(sizeof length + length);
    if (batch_.empty()) pop_front();
    return copy;
  }

  /// A receive is about to wait. Lets in what the sender is blocked on, whatever its size.
  void on_starved() noexcept;

  /// Nothing more will arrive.
  void shut() noexcept;
  /// The same, and what has arrived is dropped.
  void discard() noexcept;

 private:
  struct entry {
    rpc_kind kind;
    message content;
  };

  message take_whole() noexcept;
  void set_front(entry next) noexcept;
  void pop_front() noexcept;
  void grow_window() noexcept;
  void grant(std::uint64_t total) noexcept;
  void update_charges() noexcept;

  std::span<const std::byte> batch_;  ///< What is left of `front_`, if that is a batch.
  message front_;
  std::uint64_t front_credit_ = 0;
  std::list<entry> later_;

  channel_budget budget_;
  callback<> on_grant_;
  std::uint64_t first_window_;
  std::uint64_t window_limit_;
  std::uint64_t largest_credit_;  ///< Of one message.
  std::uint64_t window_ = first_window_;
  // Totals of credit. What the sender has returned counts as arrived and as taken.
  std::uint64_t granted_ = first_window_;
  std::uint64_t arrived_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t needed_ = 0;
  std::uint64_t returned_ = 0;
  bool sender_was_blocked_ = false;
  bool is_finished_ = false;
  memory_charge for_window_;
  memory_charge beyond_window_;
};

}  // namespace adverb::detail
