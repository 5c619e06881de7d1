#pragma once

#include <adverb/net/channel_control.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/deferred.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/semaphore.hpp>

#include <array>
#include <optional>
#include <string>

#include "stream_inbox.hpp"
#include "stream_outbox.hpp"

namespace adverb::detail {

/// One end of a stream: it joins the two directions up, and decides how they end. What differs
/// between client and server is in `client_stream` and `served_stream`.
class stream_state : public counted {
 public:
  static task<result<void>> send_in_turn(counted_ptr<stream_state> self,
                                         std::span<const std::byte> bytes, message_parts parts);
  static task<result<message>> await_message(counted_ptr<stream_state> self);
  static task<result<void>> close(counted_ptr<stream_state> self);

  /// `peer` must last until the stream has ended.
  stream_state(channel& peer, role side, std::uint32_t id, std::uint64_t window_limit);
  void on_handle_gone() noexcept override { abort(errc::closed); }

  [[nodiscard]] std::uint32_t id() const noexcept { return id_; }
  [[nodiscard]] stream_inbox& inbox() noexcept { return inbox_; }
  [[nodiscard]] bool is_finishing() const noexcept { return is_finishing_; }

  /// Batches a small message, if that needs no waiting. Says whether it did.
  [[gnu::always_inline]] bool try_send(message_parts parts, std::size_t size) noexcept {
    if (senders_ > 0 || is_finishing_) return false;
    return outbox_.try_append(parts, size) || try_send_in_new_batch(parts, size);
  }
  void finish() noexcept;
  /// Waits until the channel has every message that was sent. Errors: cancelled; what ended it.
  task<result<void>> flush();

  /// Takes a `data`, `batch` or `update` of this stream.
  void on_message(rpc_kind kind, message arrived) noexcept;
  /// Ends it with the handler's outcome, or the connection's. What has arrived can be received.
  void conclude(const result<void>& outcome) noexcept;
  /// Ends it, and drops what has arrived.
  void abort(const error& reason) noexcept;

 protected:
  /// Tells the other party of an `abort` that came before any other end.
  virtual void on_abort(const error& reason) noexcept = 0;
  virtual void on_ended() noexcept {}

 private:
  class sender;

  bool try_send_in_new_batch(message_parts parts, std::size_t size) noexcept;
  /// For the sender whose turn it is.
  task<result<void>> send(message_parts parts);
  /// Says whether the channel has every batched message.
  bool flush_batch() noexcept;
  [[nodiscard]] result<void> check_sendable() const noexcept;
  [[nodiscard]] error with_context(const error& failure, literal operation) const noexcept;

  void request_work() noexcept { work_.request(); }
  void on_outbox_work() noexcept;
  void do_work() noexcept;
  void on_update_sent() noexcept;

  channel& channel_;
  channel_control control_;
  std::string peer_address_;
  role side_;
  std::uint32_t id_;
  stream_inbox inbox_;
  stream_outbox outbox_;
  deferred work_{callback<>::to<&stream_state::do_work>(this), deferred::order::first};

  /// Only one send at a time is with the channel, where it could overtake another.
  semaphore turn_{1};
  std::size_t senders_ = 0;
  std::size_t receivers_ = 0;
  /// While the channel has a large message, the stream's end must stop that.
  stop_boundary* large_send_ = nullptr;
  event may_send_;
  event may_receive_;

  stream_update told_;
  std::array<std::byte, stream_update::wire_size> update_wire_{};
  std::optional<callback_send> updating_;

  bool is_finishing_ = false;
  /// The channel refused a message, and so is ending. Its end concludes the stream.
  bool has_lost_message_ = false;
  std::optional<result<void>> outcome_;
};

}  // namespace adverb::detail
