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

/// One end of a reliable connection, made by `adverb::connect`, by a `listener` or by `create`. It
/// belongs to the reactor that made it. Destroying it closes it.
///
/// These rules hold for every operation below, unless it says otherwise.
/// Result: `result<work_completion>`.
/// Order: operations go out in the order they were awaited; a full queue makes them wait in it.
/// Buffers: the device's until the await returns, whatever the outcome.
/// Stop: `cancelled`, and harmless, before posting. Afterwards the operation may finish; if the
/// queue makes no progress for the grace period, the connection ends with `effect_unknown`.
/// Errors: one that is found before posting (invalid_argument, local_access, too_large,
/// length_mismatch, out_of_range, unsupported) leaves the connection alone. One that a device
/// reports ends it, and all other operations then fail as `disconnected`.
class queue_pair {
 public:
  /// For a program that exchanges addresses by means of its own. Makes an unconnected queue pair on
  /// the first of `rdma_port::list(options)` that is on this device, and has `options.source` as
  /// its GID if that is set. Post receives, give `address()` to the peer, and `connect` to the
  /// peer's. Errors: unsupported, without `manual_connections`; no_device, if it has no such port;
  /// invalid_argument, too_large, out_of_resources, cancelled.
  static task<result<queue_pair>> create(const adverb::device& on,
                                         const queue_pair_options& options = {});

  explicit queue_pair(detail::counted_ptr<detail::queue_pair_state> state) noexcept;

  /// Sends one message into the peer's oldest receive. Success means that `from` is free again,
  /// not that the peer has the message.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> send(
      const Memory& from, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::send, from, nullptr, flags};
  }

  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> send_with_immediate(
      const Memory& from, std::uint32_t immediate, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::send_with_immediate, from, nullptr, flags, immediate};
  }

  /// Receives one message, whose length is the completion's. A longer one ends the connection.
  /// Stop: nothing takes a posted receive back, so the connection ends. To keep it, `post()` a
  /// prepared receive and await its `completion()`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::receive_operation<Memory> recv(const Memory& into) noexcept {
    return {state_.share(), opcode::recv, into};
  }

  /// Reads `from` in the peer's memory into `into`, which has the same length and
  /// `access::read_target`.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> read(
      const Memory& into, const remote_slice& from, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::read, into, &from, flags};
  }

  /// Writes `from` into the peer's memory at `to`, which has the same length. Success means that
  /// `from` is free again. The data is known to be there once the peer receives a later message,
  /// or a later `flush` returns.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> write(
      const Memory& from, const remote_slice& to, send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::write, from, &to, flags};
  }

  /// A WRITE that also completes one of the peer's receives.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::send_operation<Memory> write_with_immediate(
      const Memory& from, const remote_slice& to, std::uint32_t immediate,
      send_flags flags = send_flags::none) noexcept {
    return {state_.share(), opcode::write_with_immediate, from, &to, flags, immediate};
  }

  /// Atomics on 8 aligned bytes. They give `result<std::uint64_t>`, the value that was there.
  /// They are atomic among the operations of one device, but not against the peer's CPU.
  detail::atomic_operation fetch_add(remote_slice target, std::uint64_t addend,
                                     send_flags flags = send_flags::none) noexcept {
    return start_atomic({opcode::fetch_add, flags, target, 0, addend});
  }

  detail::atomic_operation compare_swap(remote_slice target, std::uint64_t expected,
                                        std::uint64_t desired,
                                        send_flags flags = send_flags::none) noexcept {
    return start_atomic({opcode::compare_swap, flags, target, 0, expected, desired});
  }

  /// Returns once the earlier WRITEs are in the peer's memory, by reading the first byte of
  /// `readable`. Gives `result<void>`.
  detail::flush_operation flush(remote_slice readable) noexcept {
    return {state_.share(), {opcode::read, send_flags::none, readable.slice(0, 1)}, 1};
  }

  /// Bulk transfers: any number of parts of any size, as one await. `parts` must outlive it.
  ///
  /// All parts are checked before anything moves. A bounded window of pieces is posted at a time,
  /// in turn with other callers, and a stop posts no more. An error carries a `transfer_progress`.
  task<result<void>> read(std::span<const transfer> parts);
  task<result<void>> write(std::span<const transfer> parts);

  /// The same operations as prepared requests. There the remote slice may be longer than the
  /// local memory, and an atomic leaves the old value in `into`, which is 8 bytes long.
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

  /// What the peer needs in order to reach `slice` over this connection. The key in it opens the
  /// whole of the slice's region.
  /// Errors: local_access, if the region is of another domain or allows no remote access.
  result<remote_slice> describe(registered_slice slice) const;

  /// Connects or accepts, on a queue pair from `prepare_connection` or
  /// `connection_request::prepare`. Until it is called, only receives may be posted.
  /// Errors, which end the queue pair: cancelled, timed_out, refused, rejected, unreachable,
  /// disconnected. Errors that don't: invalid_state, too_large.
  task<result<void>> establish(std::span<const std::byte> private_data = {});

  /// These two are for a queue pair from `create`, and are `invalid_state` on any other.
  result<queue_pair_address> address() const;
  /// Moves it to RTS. No packet is sent, so success does not show that the peer can be reached, and
  /// nothing tells of the peer's end. Send only once the peer has connected too.
  /// Errors, which end the queue pair: cancelled, timed_out, unreachable; invalid_argument, if the
  /// device refuses the address. Errors that don't: invalid_address, invalid_state.
  task<result<void>> connect(const queue_pair_address& peer);

  /// Ends the connection now. The device lets go of every buffer, and operations fail as
  /// `closed`.
  void abort() noexcept;
  /// Waits until the connection has ended, from either side. Errors: cancelled.
  task<result<void>> wait_closed();
  /// Success while the connection has not ended, and then the reason why it did.
  result<void> status() const;

  [[nodiscard]] const protection_domain& domain() const noexcept;
  [[nodiscard]] const adverb::device& device() const noexcept;
  [[nodiscard]] const queue_pair_limits& limits() const noexcept { return limits_; }
  [[nodiscard]] connection_counters counters() const noexcept;
  /// Never 0, and never that of another connection of this process, past or future.
  [[nodiscard]] std::uint64_t id() const noexcept;
  /// What its completions give as their `queue_pair_number()`: the device's number, which a later
  /// connection may get. With a shared receive queue it is one of adverb's own instead, which comes
  /// again only after 2^31 such connections.
  [[nodiscard]] std::uint32_t number() const noexcept;
  [[nodiscard]] adverb::transport transport() const noexcept;
  /// Why connecting to an address without a scheme did not take a better transport, as in
  /// "rdma: the listener is on loopback". Empty if none was passed over, and at the accepting end.
  [[nodiscard]] const std::string& passed_over() const noexcept;
  /// With their scheme, as in "rdma://10.0.0.1:7471". After `create` they name the port, and the
  /// peer's GID or LID and its queue pair.
  [[nodiscard]] const std::string& local_address() const noexcept;
  [[nodiscard]] const std::string& peer_address() const noexcept;
  /// What the peer gave to connect or accept, perhaps followed by zeros.
  [[nodiscard]] std::span<const std::byte> peer_private_data() const noexcept;
  /// Null once the connection has ended. Posting through it would upset the count of slots.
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
