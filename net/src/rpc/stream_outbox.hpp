#pragma once

#include <adverb/net/channel_callbacks.hpp>
#include <adverb/runtime/detail/timer.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "part_list.hpp"
#include "stream_wire.hpp"

namespace adverb::detail {

/// A stream's credit for sending, and the batch that gathers its small messages. A turn's small
/// messages go as one message of the channel, which is what makes them cheap at both ends.
class stream_outbox : pinned {
 public:
  /// The most that a batch holds. Each open stream is charged for one.
  static constexpr std::size_t batch_bytes = 8U << 10U;

  /// `on_work` is called when `flush` is due, when the channel has taken a batch, and when `needed`
  /// or `returned` has risen.
  stream_outbox(channel& to, std::uint32_t id, std::uint64_t first_window,
                callback<> on_work) noexcept;

  [[nodiscard]] std::uint64_t needed() const noexcept { return needed_; }
  [[nodiscard]] std::uint64_t returned() const noexcept { return returned_; }
  /// Whether the channel has all of the batched messages.
  [[nodiscard]] bool idle() const noexcept { return batch_.size() == 0; }

  /// Adds a message to the open batch, if that has room. Says whether it did.
  [[gnu::always_inline]] bool try_append(message_parts parts, std::size_t size) noexcept {
    if (sizeof(batched_length) + size > room_.size()) return false;
    put<0>(room_.first<sizeof(batched_length)>(), static_cast<batched_length>(size));
    std::byte* next = room_.data() + sizeof(batched_length);
    room_ = room_.subspan(sizeof(batched_length) + size);
    for (const std::span<const std::byte> part : parts)
      next = std::copy_n(part.data(), part.size(), next);
    return true;
  }

  [[nodiscard]] bool is_for_batch(std::size_t size) const noexcept {
    return size <= batch_bytes / 4 && batch_size_for(size) <= capacity_;
  }
  /// Says whether the peer has granted enough for a message of this size, and if not asks it to.
  /// It must be idle, as for the next two.
  [[nodiscard]] bool has_credit_for(std::size_t size) noexcept;
  /// Throws `std::bad_alloc`.
  void open_batch();
  /// For a message that the caller sends by itself.
  void spend_on(std::size_t size) noexcept { used_ += credit_needed_for(size); }

  /// Hands the open batch to the channel. Errors: those of a batch that the channel refused.
  result<void> flush() noexcept;
  void on_grant(std::uint64_t total) noexcept;
  /// Drops what the channel has not taken.
  void shut() noexcept;

 private:
  static std::size_t batch_size_for(std::size_t size) noexcept {
    return short_header::wire_size + sizeof(batched_length) + size;
  }
  [[nodiscard]] std::uint64_t credit_needed_for(std::size_t size) const noexcept {
    return credit_for(is_for_batch(size) ? batch_size_for(size) : short_header::wire_size + size);
  }
  [[nodiscard]] std::uint64_t credit() const noexcept { return granted_ - used_; }
  void on_batch_sent() noexcept;
  void return_spare_credit() noexcept;

  std::span<std::byte> room_;  ///< What the open batch has left, within the credit.
  message batch_;
  std::optional<callback_send> sending_;
  result<void> sent_;

  channel& channel_;
  std::uint32_t id_;
  callback<> on_work_;
  std::size_t capacity_;
  std::uint64_t first_window_;
  // Totals of credit.
  std::uint64_t granted_ = first_window_;
  std::uint64_t used_ = 0;
  std::uint64_t needed_ = 0;
  std::uint64_t returned_ = 0;
  std::uint64_t used_when_timed_ = 0;
  timer quiet_{callback<>::to<&stream_outbox::return_spare_credit>(this)};
};

}  // namespace adverb::detail
