#pragma once

#include <adverb/net/detail/channel_operations.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <cstdint>
#include <optional>

#include "channel/link/packet_outbox.hpp"

namespace adverb::detail {

/// Turns messages into records, one message after another.
class message_writer final : memory_user {
 public:
  /// `on_drained` is called once nothing waits any more, after `refuse_more`.
  message_writer(const protocol_port& port, packet_outbox& outbox, duration grace_period,
                 callback<> on_drained, callback<const error&> abort_channel) noexcept
      : port_(port),
        outbox_(outbox),
        grace_period_(grace_period),
        on_drained_(on_drained),
        abort_channel_(abort_channel) {}

  void set_limit(std::uint64_t max_message_bytes) noexcept { limit_ = max_message_bytes; }
  [[nodiscard]] std::uint64_t limit() const noexcept { return limit_; }
  [[nodiscard]] bool idle() const noexcept { return waiting_.empty(); }

  /// Says whether `send` has ended already.
  bool start(message_send& send, bool stopped) noexcept;
  void stop(message_send& send) noexcept;
  /// Goes on with the sends that wait, as far as there is room.
  void resume() noexcept;
  /// Says whether an offer was open.
  [[nodiscard]] bool on_answer(bool taken) noexcept;

  /// Later sends fail with the first reason that is given.
  void refuse_more(const error& reason) noexcept;
  /// Those that wait get no further, and fail at the end of the connection.
  void freeze() noexcept { frozen_ = true; }
  /// The connection has ended.
  void fail_all(const error& reason) noexcept;

 private:
  void list_regions(std::vector<region_name>& names) override;
  void on_region_destroyed() noexcept override;

  /// Says whether the whole message is in packets now.
  bool advance(message_send& send) noexcept;
  [[gnu::cold, gnu::noinline]] bool refuse(message_send& send, bool stopped) const noexcept;
  [[gnu::noinline]] bool begin(message_send& send) noexcept;
  void write_drop() noexcept;
  [[gnu::noinline]] bool stream(message_send& send) noexcept;
  bool write(record_kind kind, message_send& send, std::size_t length) noexcept;
  void finish(message_send& send, std::optional<error> failure) noexcept;
  void on_grace_over() noexcept;

  const protocol_port& port_;
  packet_outbox& outbox_;
  duration grace_period_;
  callback<> on_drained_;
  callback<const error&> abort_channel_;
  std::uint64_t limit_ = 0;
  intrusive_list<message_send> waiting_;
  std::optional<error> refusal_;
  bool frozen_ = false;
  bool owes_drop_ = false;
  timer grace_timer_{callback<>::to<&message_writer::on_grace_over>(this)};
};

}  // namespace adverb::detail
