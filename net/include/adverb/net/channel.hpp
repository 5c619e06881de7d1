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

/// Ordered, reliable messages of any size, in ordinary memory, with flow control and heartbeats. It
/// belongs to the reactor that made it, where any number of coroutines may send and receive at
/// once.
///
/// Destroying it, or its reactor, closes it in order. A reactor that is going waits for that until
/// nothing has moved for the grace period. A channel that is destroyed while a `send` waits is
/// aborted instead.
class channel {
 public:
  /// Connects to the `address` in `to`. The arguments are copied at once.
  /// Errors: those of `adverb::connect`; rejected, if the listener is full; unsupported, if it
  /// speaks another version.
  static task<result<channel>> connect(std::string_view to, const channel_options& options = {});
  /// Listens at the `address` in `at`. Errors: those of `adverb::listen`.
  static task<result<channel_listener>> listen(std::string_view at,
                                               const channel_options& options = {});
  /// Accepts a request that came to a plain `listener`, so that one port can serve both channels
  /// and queue pairs. Errors: those of `connection_request::accept`; protocol_violation or
  /// unsupported, if the peer is no channel of this version; permission_denied, for its secret.
  /// Those three reject it.
  static task<result<channel>> accept(connection_request request,
                                      const channel_options& options = {});

  explicit channel(detail::counted_ptr<detail::channel_state> state) noexcept
      : state_(std::move(state)) {}

  /// Sends one message, after those that were awaited before it. Gives `result<void>`. It waits
  /// while the peer has no room, so two ends that both send much and don't receive wait for ever.
  /// Success means that the bytes are free again, not that the peer has them.
  /// Stop: if it gives `cancelled`, the peer receives no part of the message.
  /// Errors: too_large, which leaves the channel alone; closed; disconnected.
  detail::message_send send(std::span<const std::byte> bytes) noexcept {
    return {state_.share(), bytes};
  }

  detail::message_send send(std::string_view text) noexcept {
    return send(std::as_bytes(std::span{text}));
  }

  /// One message from several parts. The list, too, must outlive the await.
  detail::message_send send(std::span<const std::span<const std::byte>> parts) noexcept {
    return {state_.share(), parts};
  }

  /// From 128 KiB on, memory of `domain()` with `access::remote_read` is offered to the peer, which
  /// learns its region's key. A receive into registered memory then READs it, with no copy. On
  /// shared memory it is copied, which is faster there.
  /// Memory that is not `cpu_accessible` is offered at any size. If it can't be, or the peer does
  /// not READ it, the send fails as `local_access`, and the peer receives no part of the message.
  /// Stop: as above, once the peer has let go of the memory. It waits for that as `grant::revoke`
  /// does, and then aborts the channel.
  detail::message_send send(const registered_slice& memory) noexcept {
    return {state_.share(), memory};
  }

  /// Takes the next message. Gives `result<message>`.
  /// Stop: `cancelled`, and nothing is lost: the next receive gets the message whole.
  /// Errors, which come only after the messages that had arrived, unless the channel was aborted:
  /// end_of_stream, after an orderly close; closed; disconnected; protocol_violation.
  detail::message_receive<message> receive() noexcept {
    return detail::message_receive<message>{state_.share()};
  }

  /// The same into the caller's memory, which holds junk after an error. Gives the size, as
  /// `result<std::size_t>`.
  /// Errors: also length_mismatch, as soon as a longer message begins to arrive. That stays for the
  /// next receive, unless its sender cancels it.
  detail::message_receive<std::size_t> receive(std::span<std::byte> into) noexcept {
    return receive(detail::unregistered(into));
  }

  /// Memory of `domain()` with `access::read_target` takes an offered message with no copy.
  /// Stop: also waits for the READs that are posted.
  /// Errors: also local_access, for read-only memory, or if the memory is not `cpu_accessible` and
  /// the message was not offered. That stays for the next receive.
  detail::message_receive<std::size_t> receive(const registered_slice& into) noexcept {
    return {state_.share(), into};
  }

  /// One-sided operations on the same connection, with the arguments and the rules of those of
  /// `queue_pair`. One of more than 16 KiB is posted in pieces, so that it holds up neither
  /// heartbeats nor the peer's messages. A message sent after a WRITE or an atomic arrives after
  /// it, but a WRITE may overtake one.
  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::channel_transfer<Memory> read(
      const Memory& into, const remote_slice& from, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().read(into, from, flags); };
    return {state_.share(), opcode::read, flags, into, from, direct};
  }

  template <local_memory Memory = registered_slice>
  [[gnu::always_inline]] detail::channel_transfer<Memory> write(
      const Memory& from, const remote_slice& to, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().write(from, to, flags); };
    return {state_.share(), opcode::write, flags, from, to, direct};
  }

  /// Bulk transfers. Later messages don't wait for one of more than 32 MiB.
  task<result<void>> read(std::span<const transfer> parts);
  task<result<void>> write(std::span<const transfer> parts);

  detail::one_sided_operation<detail::atomic_operation, 0> fetch_add(
      remote_slice target, std::uint64_t addend, send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().fetch_add(target, addend, flags); };
    return {state_.share(), opcode::fetch_add, flags, registered_slice{}, target, direct};
  }

  detail::one_sided_operation<detail::atomic_operation, 0> compare_swap(
      remote_slice target, std::uint64_t expected, std::uint64_t desired,
      send_flags flags = send_flags::none) noexcept {
    const auto direct = [&] { return connection().compare_swap(target, expected, desired, flags); };
    return {state_.share(), opcode::compare_swap, flags, registered_slice{}, target, direct};
  }

  detail::one_sided_operation<detail::flush_operation, 0> flush(remote_slice readable) noexcept {
    const auto direct = [&] { return connection().flush(readable); };
    return {state_.share(), opcode::read, send_flags::none, registered_slice{}, readable, direct};
  }

  result<remote_slice> describe(registered_slice slice) const {
    return connection().describe(slice);
  }

  /// Opens any memory to the peer, until the grant is revoked. The memory must outlive the grant.
  /// If it lies in a region of `domain()`, as a slice or as a plain span, this binds a memory
  /// window. Other memory, and all on a device without windows, is registered on another thread.
  /// Stop: `cancelled`, unless the device has begun.
  /// Errors: local_access, if the access has nothing remote or the memory can't give it;
  /// out_of_resources.
  task<result<grant>> expose_async(lent_memory memory);

  /// The same, but these always register the memory, and block meanwhile.
  result<grant> expose(std::span<std::byte> memory, access allowed) {
    return expose(detail::unregistered(memory), allowed);
  }
  result<grant> expose(registered_slice memory, access allowed);
  /// For READs only. The memory need not be writable.
  result<grant> expose(std::span<const std::byte> memory) {
    return expose(std::span{const_cast<std::byte*>(memory.data()), memory.size()},
                  access::remote_read);
  }

  /// Tells the peer that this end is done with its grant, and waits for its reactor to confirm.
  /// Only then does what was read count: on iWARP a READ can outlast a grant that was revoked by
  /// force. Stop: the release is still sent. Errors: cancelled, disconnected.
  task<result<void>> release(remote_slice granted);

  /// Lets the sends that are waiting finish, and ends the connection once the peer's reactor has
  /// every message. The peer can still receive them, and this end those that the peer had sent.
  /// Stop: aborts.
  /// Errors: cancelled; closed, after `abort`; whatever else ended the channel.
  task<result<void>> close();
  /// Ends the connection now. Operations fail as `closed`, and messages on their way may be lost.
  void abort() noexcept;
  /// Waits until the connection has ended, from either side. Errors: cancelled.
  task<result<void>> wait_closed() { return connection().wait_closed(); }
  /// Success while the connection has not ended, and then the reason why it did.
  result<void> status() const;

  /// The lower of the two ends' limits.
  [[nodiscard]] std::uint64_t max_message_bytes() const noexcept;

  /// These are as on `queue_pair`.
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
