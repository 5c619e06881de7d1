#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/net/connection_request.hpp>
#include <adverb/net/detail/channel_operations.hpp>
#include <adverb/net/detail/one_sided_operation.hpp>
#include <adverb/net/grant.hpp>
#include <adverb/net/message.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace adverb {

class channel_listener;

/// A connection that carries ordered, reliable messages of up to `max_message_bytes()`, with flow
/// control and heartbeats. Messages need no registered memory. Use a channel only on the thread of
/// the reactor that created it. There, any number of coroutines may send and receive at once.
///
/// Destroying a channel, or its reactor, closes the channel gracefully. The reactor's destructor
/// waits for the close, and gives up after a grace period with no progress. A channel that is
/// destroyed while a `send` is waiting is aborted instead.
class channel {
 public:
  /// Connects to `to`, which is the text of an `address`. The arguments are copied during the call.
  /// Errors: those of `adverb::connect`; rejected, if the listener is at its connection limit;
  /// unsupported, if the listener speaks another version of the channel protocol;
  /// permission_denied, if the two ends don't have the same secret.
  static task<result<channel>> connect(std::string_view to, const channel_options& options = {});
  /// Listens at `at`, which is the text of an `address`.
  /// Errors: those of `adverb::listen`.
  static task<result<channel_listener>> listen(std::string_view at,
                                               const channel_options& options = {});
  /// Accepts a request from a plain `listener` as a channel, so that one port can serve both
  /// channels and queue pairs.
  /// Errors: those of `connection_request::accept`; protocol_violation, if the peer is not a
  /// channel; unsupported, if it speaks another version; permission_denied, if the two ends don't
  /// have the same secret. In the last three cases the request is rejected.
  static task<result<channel>> accept(connection_request request,
                                      const channel_options& options = {});

  explicit channel(detail::counted_ptr<detail::channel_state> state) noexcept
      : state_(std::move(state)) {}

  /// Sends one message. Messages go out in the order in which their sends were awaited. A send
  /// waits while the peer has no buffer space (backpressure), so two ends that both send a lot and
  /// never receive will deadlock.
  /// Returns: `result<void>`. Success means that `bytes` may be reused, not that the peer has the
  /// message.
  /// Cancellation: if the send fails with `cancelled`, the peer receives no part of the message.
  /// Errors: too_large, which leaves the channel usable; closed; disconnected; out_of_resources.
  detail::message_send send(std::span<const std::byte> bytes) noexcept {
    return {state_.share(), bytes};
  }

  /// Sends `text` as one message, like `send(bytes)`.
  /// Returns: `result<void>`.
  detail::message_send send(std::string_view text) noexcept {
    return send(std::as_bytes(std::span{text}));
  }

  /// Sends the concatenation of `parts` as one message, like `send(bytes)`.
  /// Returns: `result<void>`.
  /// Buffers: both the parts and the list of them must outlive the await.
  detail::message_send send(std::span<const std::span<const std::byte>> parts) noexcept {
    return {state_.share(), parts};
  }

  /// Sends registered memory as one message, like `send(bytes)`, but zero-copy where possible.
  ///
  /// A message of 128 KiB or more is offered to the peer if it lies in a region of `domain()` with
  /// `access::remote_read`. The peer then learns the rkey of the whole region, and READs the
  /// message if it receives into registered memory. The message is copied instead where that is
  /// faster: on shared memory, and once a round trip is known to take over 5 ms. Memory that is not
  /// `cpu_accessible` can't be copied, so it is offered at any size.
  /// Returns: `result<void>`.
  /// Cancellation: if the send fails with `cancelled`, the peer receives no part of the message. A
  /// cancelled offer first waits until the peer no longer accesses the memory. That wait has the
  /// time limit of `grant::revoke`, after which the channel is aborted.
  /// Errors: those of `send(bytes)`; local_access, if the memory is not `cpu_accessible` and either
  /// can't be offered or is not READ by the peer. The peer then receives no part of the message.
  detail::message_send send(const registered_slice& memory) noexcept {
    return {state_.share(), memory};
  }

  /// Receives the next message.
  /// Returns: `result<message>`.
  /// Cancellation: fails with `cancelled` and loses nothing. The next receive gets the whole
  /// message.
  /// Errors: end_of_stream, after a graceful close; closed; disconnected; protocol_violation;
  /// out_of_resources. Unless the channel was aborted, the messages that had already arrived are
  /// delivered before the error.
  detail::message_receive<message> receive() noexcept {
    return detail::message_receive<message>{state_.share()};
  }

  /// Receives the next message into the caller's memory.
  /// Returns: `result<std::size_t>`, the size of the message.
  /// Buffers: after an error, `into` has unspecified contents.
  /// Errors: those of `receive()`; length_mismatch, as soon as a message longer than `into` begins
  /// to arrive. That message stays queued for the next receive, unless its sender cancels it.
  detail::message_receive<std::size_t> receive(std::span<std::byte> into) noexcept {
    return receive(detail::unregistered(into));
  }

  /// Receives the next message into registered memory. An offered message is READ straight into
  /// `into` (zero-copy), if `into` lies in a region of `domain()` with `access::read_target`.
  /// Returns: `result<std::size_t>`, the size of the message.
  /// Cancellation: as for `receive()`, but first waits for the READs that are already posted.
  /// Errors: those of receiving into a span; local_access, if `into` is read-only, or if it is not
  /// `cpu_accessible` and the message was not offered. The message then stays queued for the next
  /// receive.
  detail::message_receive<std::size_t> receive(const registered_slice& into) noexcept {
    return {state_.share(), into};
  }

  /// RDMA READ: copies `from`, in the peer's memory, to `into`, which must have the same length and
  /// `access::read_target`. A channel's one-sided operations use the same QP as its messages, and
  /// have the arguments, buffer rules and errors of those of `queue_pair`.
  ///
  /// A READ of up to 16 KiB is one work request. A longer one is split into pieces, and only one
  /// window of them is posted at a time, to limit head-of-line blocking of heartbeats and messages.
  /// The window starts at 128 KiB and adapts to about two round trips of data, from 64 KiB to
  /// 64 MiB. A piece is an eighth of the window, and at most `bulk_piece_bytes` (1 MiB by default).
  /// Returns: `result<work_completion>`, once all of the data is in `into`.
  /// Cancellation: fails with `cancelled` if nothing has been posted. Otherwise the whole READ runs
  /// to its end, and a grace period with no progress ends the connection.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::channel_transfer<Memory> read(
      const Memory& into, const remote_slice& from, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().read(into, from, flags); };
    return {state_.share(), opcode::read, flags, into, from, direct};
  }

  /// RDMA WRITE: copies `from` to `to`, in the peer's memory, which must have the same length. A
  /// WRITE of more than 16 KiB is posted in pieces, with the sizes and the cancellation rule of
  /// `read`. A message that is sent after a WRITE arrives after it, but a WRITE may overtake an
  /// earlier message.
  /// Returns: `result<work_completion>`. Success means that `from` may be reused. The data is known
  /// to have arrived once the peer receives a later message, or a later `flush` returns.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::channel_transfer<Memory> write(
      const Memory& from, const remote_slice& to, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().write(from, to, flags); };
    return {state_.share(), opcode::write, flags, from, to, direct};
  }

  /// Bulk transfers: READ or WRITE any number of parts of any size in one await, in pieces like
  /// those of a large `read`. Later messages wait for a bulk WRITE only if it totals at most
  /// 32 MiB.
  /// Buffers: `parts`, and the memory that it names, must outlive the await.
  /// Cancellation: posts no more pieces, and waits for those that are posted.
  task<result<void>> read(std::span<const transfer> parts);
  task<result<void>> write(std::span<const transfer> parts);

  /// Atomically adds `addend` to the 8 aligned bytes at `target`, in the peer's memory. A message
  /// that is sent after an atomic arrives after it, but an atomic may overtake an earlier message.
  /// Returns: `result<std::uint64_t>`, the value before the addition.
  detail::one_sided_operation<detail::atomic_operation, 0> fetch_add(
      remote_slice target, std::uint64_t addend, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().fetch_add(target, addend, flags); };
    return {state_.share(), opcode::fetch_add, flags, registered_slice{}, target, direct};
  }

  /// Atomically stores `desired` in the 8 aligned bytes at `target`, in the peer's memory, if they
  /// equal `expected`. It is ordered with messages as `fetch_add` is.
  /// Returns: `result<std::uint64_t>`, the previous value. The swap happened if that is `expected`.
  detail::one_sided_operation<detail::atomic_operation, 0> compare_swap(
      remote_slice target, std::uint64_t expected, std::uint64_t desired,
      send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().compare_swap(target, expected, desired, flags); };
    return {state_.share(), opcode::compare_swap, flags, registered_slice{}, target, direct};
  }

  /// Waits until the earlier WRITEs are in the peer's memory, by READing the first byte of
  /// `readable`. Await a bulk WRITE before flushing it.
  /// Returns: `result<void>`.
  detail::one_sided_operation<detail::flush_operation, 0> flush(remote_slice readable) noexcept {
    const auto direct = [&] { return connection().flush(readable); };
    return {state_.share(), opcode::read, send_flags::none, registered_slice{}, readable, direct};
  }

  /// Returns the address, length and rkey with which the peer can access `slice`. The rkey covers
  /// the slice's whole region. For an rkey that covers less and can be revoked, use `expose_async`.
  result<remote_slice> describe(registered_slice slice) const {
    return connection().describe(slice);
  }

  /// Creates a grant, which lets the peer access `memory` until the grant is revoked. If the memory
  /// lies in a region of `domain()`, this normally binds a memory window; docs/memory.md lists the
  /// exceptions. Otherwise the memory is registered on a worker thread.
  /// Buffers: the memory must outlive the grant.
  /// Cancellation: fails with `cancelled`, unless the device has already begun the work.
  /// Errors: local_access, if the access flags include no remote access, or ask for an access that
  /// the memory does not support; out_of_resources.
  task<result<grant>> expose_async(lent_memory memory);

  /// Synchronous forms of `expose_async`. They always register the memory, and block the reactor
  /// while they do.
  result<grant> expose(std::span<std::byte> memory, access allowed) {
    return expose(detail::unregistered(memory), allowed);
  }
  result<grant> expose(registered_slice memory, access allowed);
  /// Exposes the memory for READs only, so it need not be writable.
  result<grant> expose(std::span<const std::byte> memory) {
    return expose(std::span{const_cast<std::byte*>(memory.data()), memory.size()},
                  access::remote_read);
  }

  /// Tells the peer that this end has finished with a grant that the peer made, and waits for the
  /// peer's reactor to confirm. `granted` is the grant's `remote()`.
  ///
  /// A grant must be released on every transport. Until it is, its owner waits in `grant::revoke`,
  /// which aborts the channel when its time limit passes. If the owner destroys an unreleased
  /// grant, the channel is aborted at once. (An RPC handler releases its call's grants by
  /// returning.) The release is sent after the earlier one-sided operations that use the grant's
  /// rkey, except bulk transfers of over 32 MiB. The owner need not be receiving.
  ///
  /// On iWARP the confirmation also validates the data that you READ. There a READ can continue
  /// after the owner has revoked the grant by force and reused the memory, so trust the data only
  /// once `release` has succeeded.
  /// Cancellation: ends the wait. The release is still sent.
  /// Errors: cancelled, disconnected.
  task<result<void>> release(remote_slice granted);

  /// Closes the channel gracefully: lets the waiting sends finish, and ends the connection once the
  /// peer's reactor has every message. Afterwards each end can still receive the messages that the
  /// other had sent.
  /// Cancellation: aborts the channel.
  /// Errors: cancelled; closed, after `abort`; any other error that ended the channel.
  task<result<void>> close();
  /// Ends the connection at once. Operations fail with `closed`, and messages in flight may be
  /// lost.
  void abort() noexcept;
  /// Waits until either side has ended the connection.
  /// Errors: cancelled.
  task<result<void>> wait_closed() { return connection().wait_closed(); }
  /// Returns success while the connection is open, and afterwards the reason why it ended.
  result<void> status() const;

  /// The size limit for a message: the lower of the two ends' `channel_options::max_message_bytes`.
  [[nodiscard]] std::uint64_t max_message_bytes() const noexcept;

  /// These accessors return what those of `queue_pair` do, for the channel's connection.
  [[nodiscard]] connection_counters counters() const noexcept { return connection().counters(); }
  [[nodiscard]] const protection_domain& domain() const noexcept { return connection().domain(); }
  [[nodiscard]] const adverb::device& device() const noexcept { return connection().device(); }
  [[nodiscard]] adverb::transport transport() const noexcept { return connection().transport(); }
  [[nodiscard]] const std::string& passed_over() const noexcept {
    return connection().passed_over();
  }
  [[nodiscard]] const std::string& local_address() const noexcept {
    return connection().local_address();
  }
  [[nodiscard]] const std::string& peer_address() const noexcept {
    return connection().peer_address();
  }

 private:
  friend detail::channel_state;

  [[nodiscard]] queue_pair& connection() const noexcept;

  detail::handle<detail::channel_state> state_;
};

}  // namespace adverb
