#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <cstddef>
#include <span>
#include <utility>

namespace adverb {

namespace detail::transfers {
class lease_state;
}

/// Permission for a peer to transfer certain pages of a segment until a deadline. `segment::lend`
/// creates leases. Once a lease has ended, no WRITE under it changes the pages, and no READ under
/// it succeeds with bytes that were stored after the end.
///
/// A lease protects against peers that are slow, paused or dead. It does not protect against a
/// malicious peer, or one that transfers without the token, because the segment's rkey covers every
/// page.
///
/// Destroying a lease revokes it. That blocks the reactor if a WRITE is in progress on an RDMA
/// device.
class lease {
 public:
  explicit lease(detail::counted_ptr<detail::transfers::lease_state> state) noexcept
      : state_(std::move(state)) {}

  /// The token that the peer passes as `transfer_options::lease`. Send it to the peer by any means.
  /// Its size is 48 bytes, plus 16 for each run of adjacent pages in one layer.
  [[nodiscard]] std::span<const std::byte> token() const noexcept;

  /// Waits until the peer has released the lease or its term has expired. Whatever the result, the
  /// pages may then be reused. At the latest, this returns when the term has expired and the QPs of
  /// any unfinished WRITEs have been destroyed. Destroying them needs no response from the peer.
  /// Cancellation: revokes the lease.
  /// Errors: each says why the lease ended without a release. timed_out, if the term expired;
  /// cancelled, if the lease was revoked; disconnected, if the peer was lost during a WRITE;
  /// withdrawn; out_of_resources.
  task<result<void>> end();
  /// Like `end`, but does not wait for the peer's release or for the term to expire.
  task<result<void>> revoke();

 private:
  detail::handle<detail::transfers::lease_state> state_;
};

}  // namespace adverb
