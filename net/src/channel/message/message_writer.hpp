#pragma once

#include <adverb/net/detail/channel_operations.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "channel/link/packet_outbox.hpp"
#include "channel/link/progress_meter.hpp"
#include "channel/transfer/transfer_barrier.hpp"
#include "record.hpp"

namespace adverb::detail {

/// Turns outgoing messages into records. Messages are sent in order, unless both ends allow
/// overtaking. In that case small messages go first, and large messages of different size classes
/// alternate, one packet at a time.
class message_writer final : memory_user {
 public:
  /// `on_drained` is called after `refuse_more`, once no send is waiting.
  message_writer(const protocol_port& port, packet_outbox& outbox, transfer_barrier& writes,
                 progress_meter& meter, duration grace_period, callback<> on_drained,
                 callback<const error&> abort_channel) noexcept
      : port_(port),
        outbox_(outbox),
        sink_(&outbox),
        writes_(writes),
        meter_(meter),
        grace_period_(grace_period),
        on_drained_(on_drained),
        abort_channel_(abort_channel) {}

  void set_limit(std::uint64_t max_message_bytes) noexcept;
  /// Writes records to `lane` instead of the outbox.
  void write_to(packet_lane& lane) noexcept { sink_ = &lane; }
  /// Overtaking starts once both of these have been called, in either order. `allow_overtaking`
  /// sends `any_order` to the peer.
  void allow_overtaking() noexcept;
  void on_peer_allows_overtaking() noexcept { peer_allows_overtaking_ = true; }
  /// From now on, a message does not wait for earlier WRITEs to complete.
  void ignore_writes() noexcept { follows_writes_ = false; }

  [[nodiscard]] std::uint64_t limit() const noexcept { return limit_; }
  [[nodiscard]] bool idle() const noexcept { return waiting_ == 0; }
  [[nodiscard]] std::uint64_t stalls() const noexcept { return stalls_; }
  /// The number of bytes that the waiting sends have not yet written.
  [[nodiscard]] std::uint64_t backlog() noexcept;

  /// The fast path: copies a small message into a packet, if nothing must be sent before it and
  /// there is space. Returns true on success.
  [[gnu::always_inline]] bool try_send(std::span<const std::byte> bytes) noexcept {
    const record_header header{record_kind::whole, bytes.size()};
    if (!may_go_directly(header)) return false;
    const std::span<std::byte> room = sink_->open_room();
    if (room.data() == nullptr) {
      return bytes.size() <= packet_sink::short_bytes && sink_->try_begin(header.word(), bytes);
    }
    if (room.size() < record_header::wire_size + header.length) return false;
    sink_->commit(record_header::wire_size + header.length);
    std::copy_n(bytes.data(), bytes.size(), header.encode(room.data()));
    return true;
  }
  bool try_send(outgoing_bytes::gather_list parts) noexcept;

  /// Returns true if `send` has already succeeded or failed. Otherwise it is queued.
  bool start(pending_send& send, bool stopped) noexcept;
  void stop(pending_send& send) noexcept;
  /// Continues the waiting sends, as far as there is space.
  void resume() noexcept;
  /// Handles the peer's answer to an offer. Returns false if no offer was open.
  [[nodiscard]] bool on_answer(bool taken) noexcept;

  /// Makes later sends fail. If it is called more than once, the first reason is kept.
  void refuse_more(const error& reason) noexcept;
  /// Stops the waiting sends from making progress. They fail when the connection ends.
  void freeze() noexcept { frozen_ = true; }
  /// Fails all waiting and later sends. Call this when the connection has ended.
  void fail_all(const error& reason) noexcept;

 private:
  enum class step : std::uint8_t { blocked, advanced, finished };

  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;

  [[nodiscard]] bool may_go_directly(const record_header& header) const noexcept {
    return header.length < direct_below_ && writes_.is_clear();
  }

  [[gnu::cold, gnu::noinline]] bool refuse(pending_send& send, bool stopped) const noexcept;
  /// Writes as much of the message as possible. Returns true if the send is finished.
  bool advance(pending_send& send) noexcept;
  /// Writes at most one packet of the message.
  step take_step(pending_send& send, traffic_class kind) noexcept;
  step begin(pending_send& send, traffic_class kind) noexcept;
  step write_part(pending_send& send, traffic_class kind) noexcept;
  /// Advances one message of the streams other than stream 0 by one step, round-robin. Returns
  /// false if none could advance.
  bool take_bulk_turn(traffic_class kind) noexcept;
  void write(std::span<std::byte> room, record_header header, pending_send& send) noexcept;
  bool write_empty(record_kind kind, stream_number stream) noexcept;
  void write_owed() noexcept;
  [[nodiscard]] bool has_open_offer() noexcept;
  void finish(pending_send& send, std::optional<error> failure) noexcept;
  void update_direct_limit() noexcept;
  /// Ends a send early. If the send failed after it had begun, a `drop` record makes the peer
  /// discard the parts that it has.
  void cut_short(pending_send& send, const std::optional<error>& failure) noexcept;
  void on_grace_over() noexcept;

  const protocol_port& port_;
  packet_outbox& outbox_;
  packet_sink* sink_;
  transfer_barrier& writes_;
  /// A message shorter than this may take the fast path. It is 0 while anything must be sent first,
  /// and once new sends fail.
  std::uint64_t direct_below_ = 0;
  std::uint64_t limit_ = 0;
  std::uint64_t stalls_ = 0;
  progress_meter& meter_;
  duration grace_period_;
  callback<> on_drained_;
  callback<const error&> abort_channel_;
  std::array<intrusive_list<pending_send>, message_streams> streams_;
  std::size_t waiting_ = 0;
  stream_number last_turn_ = 0;
  /// The marker records that are still to be written: one bit for each stream's `drop`, and above
  /// those a bit for `any_order`.
  std::uint32_t owed_ = 0;
  bool bulk_was_passed_over_ = false;
  bool allows_overtaking_ = false;
  bool peer_allows_overtaking_ = false;
  bool follows_writes_ = true;
  bool frozen_ = false;
  std::optional<error> refusal_;
  std::optional<release_timer> withdrawal_;  ///< Runs while a withdrawn offer awaits its answer.
};

}  // namespace adverb::detail
