#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/counters.hpp>
#include <adverb/verbs/detail/operation.hpp>
#include <adverb/verbs/detail/scratch_operation.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/prepared_request.hpp>
#include <adverb/verbs/private_data.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/queue_pair_address.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/transfer.hpp>
#include <adverb/verbs/transport.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace adverb {

/// One end of a reliable connection (an RC QP), created by `adverb::connect`, a `listener` or
/// `create`. Use it only on the thread of the reactor that created it. Destroying it ends the
/// connection.
///
/// The following rules apply to every SEND, receive, READ, WRITE and atomic, unless its own comment
/// says otherwise. Operations are posted in the order in which they are awaited. If the queue is
/// full, they wait for a free slot in that order.
///
/// Returns: `result<work_completion>`.
/// Buffers: the device may access them until the await returns, whatever the outcome.
/// Cancellation: an operation that is not yet posted fails with `cancelled` and has no effect. A
/// posted operation is allowed to complete. If the send queue then makes no progress for
/// `queue_pair_options::grace_period`, the connection ends and the operation fails with
/// `effect_unknown`.
/// Errors: an error that is detected before posting (invalid_argument, local_access, too_large,
/// length_mismatch, out_of_range, unsupported) does not affect the connection. An error that the
/// device reports ends the connection, and all other operations then fail with `disconnected`.
class queue_pair {
 public:
  /// Creates an unconnected queue pair, for a program that exchanges addresses out of band. Post
  /// receives, send `address()` to the peer, and then call `connect` with the peer's address.
  ///
  /// The queue pair uses the first port in `rdma_port::list(options)` that is on the device `on`.
  /// If `options.source` is set, the port's GID must also match that address.
  /// Errors: unsupported, if the device lacks `device_capabilities::manual_connections`; no_device,
  /// if no port matches; invalid_argument, too_large, out_of_resources, cancelled.
  static task<result<queue_pair>> create(const adverb::device& on,
                                         const queue_pair_options& options = {});

  explicit queue_pair(detail::counted_ptr<detail::queue_pair_state> state) noexcept;

  /// Sends one message, which consumes the peer's oldest posted receive. Success means that `from`
  /// may be reused, not that the peer has received the message.
  /// Returns: `result<work_completion>`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> send(
      const Memory& from, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::send, from, nullptr, flags};
  }

  template <local_memory Memory = registered_slice>
  /// Like `send`, and also delivers `immediate` in the peer's completion.
  /// Returns: `result<work_completion>`.
  [[gnu::always_inline]] detail::send_operation<Memory> send_with_immediate(
      const Memory& from, std::uint32_t immediate, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::send_with_immediate, from, nullptr, flags, immediate};
  }

  /// Receives one message. A message that is longer than `into` ends the connection.
  /// Returns: `result<work_completion>`, whose `byte_length()` is the length of the message.
  /// Cancellation: ends the connection if the receive is posted and its message has not arrived,
  /// because verbs can't withdraw a posted receive. To wait without that risk, `post()` a prepared
  /// receive and await its `completion()`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::receive_operation<Memory> recv(const Memory& into) noexcept {
    return {state_.share(), opcode::recv, into};
  }

  /// Reads the peer's memory at `from` into `into`. The two must have the same length, and the
  /// region of `into` must allow `access::read_target`.
  /// Returns: `result<work_completion>`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> read(
      const Memory& into, const remote_slice& from, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::read, into, &from, flags};
  }

  /// Writes `from` to the peer's memory at `to`. The two must have the same length. Success means
  /// only that `from` may be reused. The data is guaranteed to be in the peer's memory once the
  /// peer receives a later message, or once a later `flush` returns.
  /// Returns: `result<work_completion>`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> write(
      const Memory& from, const remote_slice& to, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::write, from, &to, flags};
  }

  /// Like `write`, and also consumes one of the peer's receives, whose completion has `immediate`.
  /// Returns: `result<work_completion>`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> write_with_immediate(
      const Memory& from, const remote_slice& to, std::uint32_t immediate,
      send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::write_with_immediate, from, &to, flags, immediate};
  }

  /// Adds `addend` to `target`, which must be 8 bytes long and 8-byte aligned. The operation is
  /// atomic with respect to other operations of the same device, but not to the peer's CPU.
  /// Returns: `result<std::uint64_t>`, the previous value.
  detail::atomic_operation fetch_add(remote_slice target, std::uint64_t addend,
                                     send_flags flags = send_flags::none) noexcept {
    return start_atomic({opcode::fetch_add, flags, target, 0, addend});
  }

  /// Sets `target` to `desired` if it equals `expected`. The size, alignment and atomicity rules of
  /// `fetch_add` apply.
  /// Returns: `result<std::uint64_t>`, the previous value.
  detail::atomic_operation compare_swap(remote_slice target, std::uint64_t expected,
                                        std::uint64_t desired,
                                        send_flags flags = send_flags::none) noexcept {
    return start_atomic({opcode::compare_swap, flags, target, 0, expected, desired});
  }

  /// Waits until all earlier WRITEs are in the peer's memory. It does so with a READ of the first
  /// byte of `readable`.
  /// Returns: `result<void>`.
  detail::flush_operation flush(remote_slice readable) noexcept {
    return {state_.share(), {opcode::read, send_flags::none, readable.slice(0, 1)}, 1};
  }

  /// Bulk READ and WRITE: transfers any number of parts, of any size, in one await. All parts are
  /// validated before any work request is posted.
  ///
  /// Each part is split into pieces of at most `queue_pair_options::bulk_piece_bytes` (1 MiB by
  /// default), or `limits().max_message_bytes` if that is smaller. A piece is one work request, and
  /// never spans two parts. The number of pieces in flight is limited to half of
  /// `limits().send_depth`, but at least 1 and at most 32. With the default options, that is 32
  /// pieces, or up to 32 MiB. Each new piece queues behind the operations of other callers that are
  /// already waiting for the send queue.
  /// Buffers: `parts` and the memory that it refers to must stay valid until the await returns.
  /// Cancellation: no more pieces are posted. Posted pieces are treated like any posted operation.
  /// Errors: those of a single READ or WRITE, with a `transfer_progress` attached.
  task<result<void>> read(std::span<const transfer> parts);
  task<result<void>> write(std::span<const transfer> parts);

  /// The `prepare_` functions build the operations as prepared requests, which can be posted many
  /// times. There are two differences from the awaited operations. The remote slice of a prepared
  /// request may be longer than its local memory. A prepared atomic stores the previous value in
  /// `into`, which must be 8 bytes long.
  template <local_memory Memory = registered_slice>
  [[nodiscard]] send_request prepare_send(const Memory& from) {
    return prepare({opcode::send}, detail::as_list(from));
  }

  template <local_memory Memory = registered_slice>
  [[nodiscard]] receive_request prepare_recv(const Memory& into) {
    return prepare(detail::as_list(into));
  }

  template <local_memory Memory = registered_slice>
  [[nodiscard]] send_request prepare_read(const Memory& into, remote_slice from) {
    return prepare({opcode::read, send_flags::none, from}, detail::as_list(into));
  }

  template <local_memory Memory = registered_slice>
  [[nodiscard]] send_request prepare_write(const Memory& from, remote_slice to) {
    return prepare({opcode::write, send_flags::none, to}, detail::as_list(from));
  }

  [[nodiscard]] send_request prepare_fetch_add(registered_slice into, remote_slice target,
                                               std::uint64_t addend);
  [[nodiscard]] send_request prepare_compare_swap(registered_slice into, remote_slice target,
                                                  std::uint64_t expected, std::uint64_t desired);

  /// Returns the address, length and rkey with which the peer can access `slice` over this
  /// connection. The rkey allows access to the whole region, not only to `slice`.
  /// Errors: local_access, if the region is in another domain or allows no remote access.
  result<remote_slice> describe(registered_slice slice) const;

  /// Connects a queue pair from `prepare_connection`, or accepts the connection of one from
  /// `connection_request::prepare`. Before this call, only receives may be posted.
  /// Errors: cancelled, timed_out, refused, rejected, unreachable and disconnected make the queue
  /// pair unusable. invalid_state and too_large leave it unchanged.
  task<result<void>> establish(std::span<const std::byte> private_data = {});

  /// Returns the address that the peer must pass to `connect`.
  /// Errors: invalid_state, if the queue pair is not from `create`.
  result<queue_pair_address> address() const;
  /// Connects a queue pair from `create` to `peer`, by moving it to the RTS state. No packet is
  /// sent, so success does not prove that the peer is reachable, and there is no notification when
  /// the peer disconnects. Do not send until the peer has connected too.
  /// Errors: cancelled, timed_out, unreachable and invalid_argument (the device did not accept the
  /// address) make the queue pair unusable. invalid_address and invalid_state (as for a queue pair
  /// that is not from `create`) leave it unchanged.
  task<result<void>> connect(const queue_pair_address& peer);

  /// Ends the connection immediately. The device stops accessing all buffers, and operations fail
  /// with `closed`.
  void abort() noexcept;
  /// Waits until either side has ended the connection.
  /// Errors: cancelled.
  task<result<void>> wait_closed();
  /// Returns success until the connection ends, and afterwards the error that ended it.
  result<void> status() const;

  [[nodiscard]] const protection_domain& domain() const noexcept;
  [[nodiscard]] const adverb::device& device() const noexcept;
  [[nodiscard]] const queue_pair_limits& limits() const noexcept { return limits_; }
  [[nodiscard]] connection_counters counters() const noexcept;
  /// A nonzero identifier of the connection, which is never reused within the process.
  [[nodiscard]] std::uint64_t id() const noexcept;
  /// The `queue_pair_number()` of this connection's completions. Normally it is the device's QPN,
  /// which a later connection may reuse. With a shared receive queue, adverb assigns the number
  /// instead, and reuses it only after 2^31 such connections.
  [[nodiscard]] std::uint32_t number() const noexcept;
  [[nodiscard]] adverb::transport transport() const noexcept;
  /// Explains why better transports were skipped when connecting to an address without a scheme, as
  /// in "rdma: the listener is on loopback". It is empty if none was skipped, and always empty at
  /// the accepting end.
  [[nodiscard]] const std::string& passed_over() const noexcept;
  /// The addresses of the two ends, including the scheme, as in "rdma://10.0.0.1:7471". For a queue
  /// pair from `create`, the local address names the device's port, and the peer address names the
  /// peer's GID or LID and its QPN.
  [[nodiscard]] const std::string& local_address() const noexcept;
  [[nodiscard]] const std::string& peer_address() const noexcept;
  /// The private data that the peer passed when it connected or accepted. It may be padded with
  /// zeros.
  [[nodiscard]] std::span<const std::byte> peer_private_data() const noexcept;
  /// Returns the QP, or null once the connection has ended. Do not post to it directly, because
  /// adverb's count of free queue slots would then be wrong.
  [[nodiscard]] ibv_qp* native_handle() const noexcept;

 private:
  friend detail::queue_pair_state;

  detail::atomic_operation start_atomic(const detail::send_header& header) noexcept {
    return {state_.share(), header, detail::atomic_size};
  }

  send_request prepare(const detail::send_header& header, std::span<const registered_slice> slices);
  receive_request prepare(std::span<const registered_slice> slices);

  detail::handle<detail::queue_pair_state> state_;
  queue_pair_limits limits_;
};

}  // namespace adverb
