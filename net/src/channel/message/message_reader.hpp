#pragma once

#include <adverb/net/detail/channel_operations.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "assembly.hpp"
#include "channel/link/progress_meter.hpp"
#include "offer_reader.hpp"
#include "record.hpp"
#include "record_input.hpp"

namespace adverb::detail {

/// Turns incoming records into messages, but only while a receive is waiting. Messages that the
/// program has not asked for stay in the `record_input`, which applies backpressure to the peer.
///
/// In the names here, to "pull" is to READ a message that the peer has offered.
class message_reader final : public packet_consumer, memory_user {
 public:
  struct handlers {
    callback<> on_any_order;
    /// Must end the channel, which also ends this reader.
    callback<const error&> on_fault;
    /// Must end the channel immediately.
    callback<const error&> abort_channel;
  };

  message_reader(record_input& input, packet_outbox& outbox, transfer_pacer& pacer,
                 memory_account& memory, progress_meter& meter, duration grace_period,
                 std::uint64_t max_message_bytes, const handlers& its_handlers) noexcept
      : input_(input),
        limit_(max_message_bytes),
        whole_limit_(static_cast<std::uint32_t>(std::min<std::uint64_t>(limit_, 0xff'ffff))),
        port_(pacer.port()),
        memory_(memory),
        meter_(meter),
        grace_period_(grace_period),
        handlers_(its_handlers),
        offers_(outbox, pacer, callback<bool>::to<&message_reader::on_pulled>(this)) {}

  /// Call this if the two ends have agreed on `interleaving`. The peer may then send `any_order`.
  void expect_any_order() noexcept { knows_any_order_ = true; }
  /// Call this when this end has sent `any_order`. The peer may then use all streams.
  void allow_overtaking() noexcept { streams_ = message_streams; }

  /// Call this when the account has joined a budget. A large message that is received on the heap
  /// then waits for space in the budget.
  void charge_large_messages() noexcept {
    whole_limit_ = std::min<std::uint32_t>(whole_limit_, small_bytes);
  }
  /// Takes over the charge of the last large message that was delivered. Otherwise the reader keeps
  /// that charge until the next large message begins, or `review_charge` releases it.
  memory_charge take_charge() noexcept { return std::move(delivered_); }
  /// Releases the last large message's charge, unless the program may be about to reply to the
  /// message. Called periodically while nothing is being sent.
  void review_charge() noexcept;

  /// From now on, failing to allocate a message does not end the channel. The message is dropped,
  /// and its receive fails with `out_of_resources`.
  void survive_full_heap() noexcept { survives_full_heap_ = true; }
  /// After such a failure, returns the first bytes of the dropped message. A second call returns
  /// `nullopt`.
  std::optional<message_head> take_dropped_head() noexcept { return std::exchange(dropped_, {}); }

  /// Whether a partly received message holds memory, and is waiting only for the peer.
  [[nodiscard]] bool awaits_rest_of_message() const noexcept {
    return is_receiving() && is_assembling() && !waits_for_room_;
  }
  [[nodiscard]] bool pulling() const noexcept { return offers_.pulling(); }
  [[nodiscard]] bool is_receiving() const noexcept { return !waiting_.empty(); }
  /// The number of bytes still to arrive for the partly received messages.
  [[nodiscard]] std::uint64_t backlog() const noexcept;

  /// Returns true if `receive` has already succeeded or failed. Otherwise it is queued.
  [[gnu::always_inline]] bool start(pending_receive& receive, bool stopped) noexcept {
    if (stopped || is_special_) [[unlikely]] {
      return start_in_line(receive, stopped);
    }
    return input_.empty() || !waiting_.empty() ? enlist(receive) : take_next(receive);
  }

  void stop(pending_receive& receive) noexcept;
  /// The fast path: if the packet is exactly one whole message and a receive is waiting, completes
  /// that receive.
  bool try_consume(std::span<const std::byte> packet) noexcept override;
  /// Completes as many waiting receives as the records that have arrived allow.
  void resume() noexcept override;

  void on_offer(remote_slice offer) noexcept;
  void on_withdrawal() noexcept { offers_.on_withdrawal(); }

  /// While draining is on, a receive fails with `cancelled` instead of waiting for a message that
  /// has not begun to arrive.
  void drain(bool on) noexcept;
  /// Makes receives fail once the records that have arrived are consumed. If it is called more than
  /// once, the first reason is kept.
  void end(const error& reason) noexcept;
  /// Drops unfinished messages, and makes receives fail with `reason` from now on, replacing any
  /// earlier reason. The input must be empty.
  void abandon(const error& reason) noexcept;
  /// Like `end`, for when the connection has ended, so that no receive can wait any more. It also
  /// releases the charges on the budget.
  void on_disconnected(const error& reason) noexcept;

 private:
  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;

  /// The common case: if the next record is a whole message that fits, copies it to `receive` and
  /// returns true.
  [[gnu::always_inline]] bool take_whole(pending_receive& receive,
                                         std::span<const std::byte> records) noexcept {
    if (records.size() < record_header::wire_size) return false;
    const std::uint32_t length =
        record_header::whole_length(records.first<record_header::wire_size>());
    const std::span<const std::byte> rest = records.subspan(record_header::wire_size);
    if (length > whole_limit_ || length > rest.size() || !receive.try_fill(rest.first(length))) {
      return false;
    }
    input_.consume(record_header::wire_size + length);
    return true;
  }

  /// Queues the receive. Returns true if it failed instead, which happens only if its memory is
  /// unusable.
  bool enlist(pending_receive& receive) noexcept {
    waiting_.push_back(receive);
    return origin_of(receive.into).region != nullptr && note_region(receive);
  }
  [[gnu::noinline]] bool note_region(pending_receive& receive) noexcept;
  /// Fails the receive, and returns true, if neither a copy nor a READ can fill its memory.
  bool refuse_memory(pending_receive& receive) const noexcept;

  /// The rest of `try_consume`, for a receive that returns a `message` or has a callback.
  [[gnu::noinline]] bool hand_over(std::span<const std::byte> body) noexcept;

  /// The `bool` functions in this group return true if `receive` has succeeded or failed.
  [[gnu::noinline]] bool start_in_line(pending_receive& receive, bool stopped) noexcept;
  [[gnu::noinline]] bool take_next(pending_receive& receive) noexcept;
  [[gnu::noinline]] bool serve(pending_receive& receive) noexcept;
  bool serve_from_nothing(pending_receive& receive) noexcept;
  bool take_record(pending_receive& receive, std::span<const std::byte> records) noexcept;
  bool take_whole_record(pending_receive& receive, std::span<const std::byte> body) noexcept;
  /// Returns `nullopt` if the message must wait for space in the budget.
  std::optional<memory_charge> charge_for(const pending_receive& receive,
                                          std::uint64_t size) noexcept;
  bool begin_assembly(pending_receive& receive, stream_number stream,
                      std::span<const std::byte> body) noexcept;

  /// Fails the receive, and returns true, if a message of this size can't be copied to its memory.
  bool refuse_copy(pending_receive& receive, std::uint64_t size) const noexcept;
  void on_grace_over() noexcept;
  void keep_charge(memory_charge& charge) noexcept;
  void deliver(pending_receive& receive, std::optional<assembly>& complete) noexcept;
  void drop(stream_number stream) noexcept;
  void drop_all() noexcept;
  void on_pulled(bool complete) noexcept;
  [[nodiscard]] bool is_assembling() const noexcept;
  void update_special() noexcept {
    is_special_ = assemblies_[latest_] || assemblies_[0] || ended_ || draining_ || waits_for_room_;
  }

  [[gnu::cold, gnu::noinline]] void fail_as_too_short(pending_receive& receive,
                                                      std::uint64_t needed) const noexcept;
  [[gnu::cold, gnu::noinline]] void fail(pending_receive& receive,
                                         const error& reason) const noexcept;
  [[gnu::cold, gnu::noinline]] void violate(const char* rule) const noexcept;
  void run_out_of_memory() const noexcept;

  record_input& input_;
  std::uint64_t limit_;
  /// The limit for the fast path: `limit_`, but at most what one record can hold, and at most
  /// `small_bytes` under a budget.
  std::uint32_t whole_limit_;
  intrusive_list<pending_receive> waiting_;
  /// Disables the fast paths, because something other than the next record may determine a
  /// receive's result. See `update_special`.
  bool is_special_ = false;
  /// An offered message has been READ, and awaits the sender's `confirm`. On iWARP a READ can
  /// return bytes that were written after the sender gave up, so the message is not valid before
  /// then.
  bool unconfirmed_ = false;
  bool draining_ = false;
  bool waits_for_room_ = false;
  bool survives_full_heap_ = false;
  bool knows_any_order_ = false;
  stream_number streams_ = 1;  ///< How many streams the peer may use.
  stream_number latest_ = 0;   ///< The only stream that can have a complete, undelivered message.
  const protocol_port& port_;
  memory_account& memory_;
  progress_meter& meter_;
  duration grace_period_;
  /// Runs while a cancelled receive waits for `confirm`.
  std::optional<release_timer> confirmation_;
  handlers handlers_;
  std::optional<error> ended_;
  offer_reader offers_;
  memory_charge delivered_;
  time_point delivered_at_;
  std::optional<message_head> dropped_;
  /// The unfinished message of each stream. Only stream 0's can be in a receive's own memory.
  std::array<std::optional<assembly>, message_streams> assemblies_;
};

}  // namespace adverb::detail
