#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <cstddef>
#include <span>
#include <utility>

namespace adverb {

namespace detail {
class grant_state;
}

/// The memory for a grant, and the access that the peer gets to it. The access may include rights
/// that the memory's region does not have.
class lent_memory {
 public:
  lent_memory(std::span<std::byte> bytes, access allowed) noexcept
      : memory_(detail::unregistered(bytes)), allowed_(allowed) {}
  /// Lends the memory for READs only, so it need not be writable.
  lent_memory(std::span<const std::byte> bytes = {}) noexcept
      : lent_memory({const_cast<std::byte*>(bytes.data()), bytes.size()}, access::remote_read) {}
  /// Lends a slice, a region or a pool buffer, of any domain.
  template <detail::registered_memory Memory>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): this is no slice.
  lent_memory(Memory&& memory, access allowed = access::remote_read) noexcept
      : memory_(static_cast<registered_slice>(std::forward<Memory>(memory))), allowed_(allowed) {}

 private:
  friend detail::grant_state;

  registered_slice memory_;
  access allowed_;
};

/// Permission for a channel's peer to access one buffer, through an rkey that covers only that
/// buffer. `channel::expose_async` and `channel::expose` create grants. A local timeout does not
/// stop the peer's READs and WRITEs, but revoking the grant does.
///
/// Destroying a grant revokes it without waiting for the peer, and aborts the channel if the peer
/// has not released the grant. On an RDMA device the destructor blocks the reactor. Await `revoke`
/// first to avoid that.
class grant {
 public:
  explicit grant(detail::counted_ptr<detail::grant_state> state) noexcept
      : state_(std::move(state)) {}

  /// The address, length and rkey. Send them to the peer, which needs them to access the memory and
  /// to call `channel::release`.
  [[nodiscard]] remote_slice remote() const noexcept;

  /// Waits for the peer's `channel::release`, and then invalidates the rkey. Whatever the result,
  /// the peer can no longer access the memory afterwards.
  ///
  /// If the release does not come, this aborts the channel. It waits one grace period, and renews
  /// the wait while the connection makes progress. For the first 30 periods, any traffic except
  /// heartbeats is progress. After that, the wait continues only while the peer's READs and WRITEs
  /// average 16 KiB/s, and only until they total the size of the channel's open grants.
  /// Cancellation: does not shorten the wait.
  /// Errors: disconnected, if the connection ended before the peer released the grant;
  /// out_of_resources, if the wait could not be allocated, in which case the grant is revoked at
  /// once, as by the destructor.
  task<result<void>> revoke();

  /// Marks the grant as released, as if the peer had called `channel::release`. Use this when your
  /// protocol's own messages show that the peer has finished with the memory, or never got the
  /// rkey.
  void mark_released() noexcept;

 private:
  detail::handle<detail::grant_state> state_;
};

}  // namespace adverb
