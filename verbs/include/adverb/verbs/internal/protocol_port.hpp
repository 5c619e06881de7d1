#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/queue_pair.hpp>

namespace adverb::detail {

/// A request of one element that a protocol posts again and again. Its end calls back, while
/// completions are being delivered, and only if the post was taken.
template <class Entry>
class standing_request : pinned {
 public:
  explicit standing_request(callback<> on_end) noexcept : on_end_(on_end) {
    entry_.native.sg_list = &element_;
    entry_.on_end = &on_end_;
  }

  [[nodiscard]] bool in_flight() const noexcept {
    return entry_.state.stage == entry_stage::in_flight;
  }
  [[nodiscard]] bool failed() const noexcept { return entry_.state.stage == entry_stage::failed; }
  /// Once it has succeeded.
  [[nodiscard]] work_completion completion() const noexcept {
    return entry_.completion(0, element_.length, 0);
  }

 private:
  friend class protocol_port;

  Entry entry_{};
  ibv_sge element_{};
  callback<> on_end_;
};

/// A queue pair as a protocol on top of it drives it: from callbacks, because a coroutine of the
/// protocol's own would be stopped with the program's, which may still need the connection.
///
/// A post says whether it was taken. No slice may be empty, and its memory is the caller's to keep.
class protocol_port {
 public:
  /// `on_ended` is called once the device has let go of everything. `add_counters` adds what the
  /// protocol has done without the device.
  protocol_port(const queue_pair& connection, callback<> on_ended,
                callback<connection_counters&> add_counters) noexcept;

  /// Points a receive or a SEND at memory of the queue pair's domain, for all of its later posts.
  template <class Entry>
  void attach(standing_request<Entry>& work, const registered_slice& memory) const noexcept {
    const bool is_valid =
        try_lay_out_plain(base().rules(), Entry::is_send ? opcode::send : opcode::recv, memory,
                          nullptr, send_flags::none, 0, work.entry_, work.element_);
    expects(is_valid, "a protocol's buffers must suit its queue pair");
  }

  /// These two need `attach` before, and `ring_doorbells` after.
  bool post_receive(standing_request<receive_entry>& work) const noexcept {
    return post_attached(work.entry_, 0);
  }

  /// Sends the first `length` bytes. The protocol's credits must guarantee that the peer has a
  /// receive posted.
  bool post_send(standing_request<send_entry>& work, std::uint32_t length) const noexcept {
    const request_rules& rules = base().rules();
    work.element_.length = length;
    work.entry_.native.send_flags = length <= rules.limits.max_inline_bytes
                                        ? unsigned{IBV_SEND_INLINE}
                                        : rules.flags_unless_inline;
    return post_attached(work.entry_, length);
  }

  /// A READ or a WRITE, which gets a CQE of its own.
  bool post_one_sided(standing_request<send_entry>& work, opcode kind, const transfer& piece,
                      send_flags flags = send_flags::none) const noexcept;
  /// A bind or an invalidation of a window.
  bool post_local(standing_request<send_entry>& work, const ibv_send_wr& request) const noexcept;
  /// What is wrong with the parts of a bulk transfer, if anything is.
  result<void> check(opcode kind, std::span<const transfer> parts) const;
  /// Why a request failed, as its awaiter would have been told.
  [[nodiscard]] error failure_of(const standing_request<send_entry>& work) const;
  /// Why an operation that did no wrong fails, now that the connection is ending.
  [[nodiscard]] error loss(opcode kind) const;
  [[nodiscard]] activity describe(opcode kind) const noexcept;

  /// As they apply on its device.
  [[nodiscard]] const queue_pair_options& options() const noexcept;
  [[nodiscard]] link_progress progress() const noexcept;
  [[nodiscard]] byte_link* link() const noexcept;

  [[nodiscard]] bool is_ending() const noexcept;
  /// Has `action` called when the connection begins to end, before the queue pair is destroyed.
  void call_when_ending(callback<> action) const noexcept;
  /// From that action: has whichever thread destroys the queue pair drop `object` first.
  void drop_before_queue_pair(std::shared_ptr<void> object) const noexcept;
  /// Blocks until a connection that is ending has ended. Not while CQEs are being delivered.
  void finish_ending() const noexcept;
  /// Hands the device what is queued, receives first, without waiting for the end of the turn.
  void ring_doorbells() const noexcept;
  /// Ends the connection before this turn or the next is over. Safe inside a callback.
  void end_soon(const error& reason) const noexcept;
  /// Before the handshake: tells a peer that asked to connect of a shortage, if `failure` is one.
  void refuse_if_short(const error& failure) const noexcept;
  /// Whatever ends the connection from now on, this is the reason that it gives.
  void set_reason_for_end(const error& reason) const noexcept;
  /// `failure`, as that of an operation on this connection.
  [[nodiscard]] error with_context(const error& failure, literal operation) const;

 private:
  [[nodiscard]] queue_pair_base& base() const noexcept { return queue_pair_base::of(owner_); }

  template <class Entry>
  [[gnu::always_inline]] bool post_attached(Entry& entry, std::uint32_t length) const noexcept {
    entry.state = {.stage = entry_stage::in_flight};
    pending_requests<Entry>& pending = base().template pending<Entry>();
    if (!pending.is_open_to(scheduler::of_this_thread())) [[unlikely]] {
      return base().submit({&entry, 1}, post_error::none);
    }
    pending.append(entry, false, length);
    return true;
  }

  counted_ptr<queue_pair_state> owner_;
};

}  // namespace adverb::detail
