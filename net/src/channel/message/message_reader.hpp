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

/// Turns records into messages, but only while a receive waits. So what the program does not ask
/// for stays in the input, and holds the peer back.
class message_reader final : public packet_consumer, memory_user {
 public:
  struct handlers {
    callback<> on_any_order;
    /// Must end the channel, and with it this reader.
    callback<const error&> on_fault;
    /// Must do so at once.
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

  /// The ends have agreed on `interleaving`.
  void expect_any_order() noexcept { knows_any_order_ = true; }
  /// This end has sent `any_order`.
  void allow_overtaking() noexcept { streams_ = message_streams; }

  /// The account has joined a budget, so a large message for the heap waits for room there.
  void charge_large_messages() noexcept {
    whole_limit_ = std::min<std::uint32_t>(whole_limit_, small_bytes);
  }
  /// The latest large message's charge, which otherwise lasts until the next one begins.
  memory_charge take_charge() noexcept { return std::move(delivered_); }
  /// For while nothing is being sent: ends that charge, unless the program may be about to answer.
  void review_charge() noexcept;

  /// From now on a message for which the heap has no room does not end the channel. It is dropped,
  /// and its receive fails as `out_of_resources`.
  void survive_full_heap() noexcept { survives_full_heap_ = true; }
  /// After such a failure, once.
  std::optional<message_head> take_dropped_head() noexcept { return std::exchange(dropped_, {}); }

  /// Whether a message has memory, and only the peer can complete it.
  [[nodiscard]] bool awaits_rest_of_message() const noexcept {
    return is_receiving() && is_assembling() && !waits_for_room_;
  }
  [[nodiscard]] bool pulling() const noexcept { return offers_.pulling(); }
  [[nodiscard]] bool is_receiving() const noexcept { return !waiting_.empty(); }
  /// What is still to come of the messages that have begun to arrive.
  [[nodiscard]] std::uint64_t backlog() const noexcept;

  /// Says whether `receive` has ended already.
  [[gnu::always_inline]] bool start(pending_receive& receive, bool stopped) noexcept {
    if (stopped || is_special_) [[unlikely]] {
      return start_in_line(receive, stopped);
    }
    return input_.empty() || !waiting_.empty() ? enlist(receive) : take_next(receive);
  }

  void stop(pending_receive& receive) noexcept;
  /// Takes a packet that is one whole message, if a receive waits for it.
  bool try_consume(std::span<const std::byte> packet) noexcept override;
  /// Serves the receives that wait, as far as records have come.
  void resume() noexcept override;

  void on_offer(remote_slice offer) noexcept;
  void on_withdrawal() noexcept { offers_.on_withdrawal(); }

  /// While it is on, a receive does not wait for a message that has not begun to arrive.
  void drain(bool on) noexcept;
  /// Once the records that have arrived are used up, receives fail with the first reason given.
  void end(const error& reason) noexcept;
  /// They fail with this reason from now on. The input must be empty.
  void abandon(const error& reason) noexcept;
  /// `end`, for when the connection has ended, and so no receive can wait any more.
  void on_disconnected(const error& reason) noexcept;

 private:
  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;

  /// The usual case: the next record is a whole message, which fits. Says whether it was.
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

  /// Says whether the receive has ended, which it does only if its memory is of no use.
  bool enlist(pending_receive& receive) noexcept {
    waiting_.push_back(receive);
    return origin_of(receive.into).region != nullptr && note_region(receive);
  }
  [[gnu::noinline]] bool note_region(pending_receive& receive) noexcept;
  /// Fails a receive whose memory neither a copy nor a READ can fill. Says whether it did.
  bool refuse_memory(pending_receive& receive) const noexcept;

  /// The end of `try_consume`, for a receive of any kind.
  [[gnu::noinline]] bool hand_over(std::span<const std::byte> body) noexcept;

  /// These say whether `receive` has its outcome.
  [[gnu::noinline]] bool start_in_line(pending_receive& receive, bool stopped) noexcept;
  [[gnu::noinline]] bool take_next(pending_receive& receive) noexcept;
  [[gnu::noinline]] bool serve(pending_receive& receive) noexcept;
  bool serve_from_nothing(pending_receive& receive) noexcept;
  bool take_record(pending_receive& receive, std::span<const std::byte> records) noexcept;
  bool take_whole_record(pending_receive& receive, std::span<const std::byte> body) noexcept;
  /// Gives nothing if the message must wait.
  std::optional<memory_charge> charge_for(const pending_receive& receive,
                                          std::uint64_t size) noexcept;
  bool begin_assembly(pending_receive& receive, stream_number stream,
                      std::span<const std::byte> body) noexcept;

  /// Fails a receive that can't take a copy of a message of this size. Says whether it did.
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
  std::uint32_t whole_limit_;  ///< The same, but no more than a record can hold.
  intrusive_list<pending_receive> waiting_;
  /// Something other than the next record may decide what a receive gives.
  bool is_special_ = false;
  /// On iWARP a READ can outlast its source's owner, so pulled bytes count only once it confirms.
  bool unconfirmed_ = false;
  bool draining_ = false;
  bool waits_for_room_ = false;
  bool survives_full_heap_ = false;
  bool knows_any_order_ = false;
  stream_number streams_ = 1;  ///< How many the peer may use.
  stream_number latest_ = 0;   ///< No other stream has a message that is complete.
  const protocol_port& port_;
  memory_account& memory_;
  progress_meter& meter_;
  duration grace_period_;
  /// While a stopped receive awaits `confirm`.
  std::optional<release_timer> confirmation_;
  handlers handlers_;
  std::optional<error> ended_;
  offer_reader offers_;
  memory_charge delivered_;
  time_point delivered_at_;
  std::optional<message_head> dropped_;
  /// By stream. Only the first can be in a receiver's own memory.
  std::array<std::optional<assembly>, message_streams> assemblies_;
};

}  // namespace adverb::detail
