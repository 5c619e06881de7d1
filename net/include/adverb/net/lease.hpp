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

/// Pages of a segment that a peer may transfer for a while; `segment::lend` makes one. Once it has
/// ended, no WRITE under it lands, and no READ under it that saw later bytes succeeds.
///
/// It guards against peers that are slow, stopped or dead. It does not guard against one that means
/// harm, or that leaves the token out of its transfer: the segment's key opens every page.
///
/// Destroying it revokes it. If a WRITE is under way on an RDMA device, that blocks.
class lease {
 public:
  explicit lease(detail::counted_ptr<detail::transfers::lease_state> state) noexcept
      : state_(std::move(state)) {}

  /// The bytes that a peer gives as `transfer_options::lease`. Send them by any means. They are
  /// 48, and 16 for each run of adjacent pages in one layer.
  [[nodiscard]] std::span<const std::byte> token() const noexcept;

  /// Waits until the peer has released the lease or its term is over. Whatever the result, the
  /// pages may then be reused. It returns at the latest when the term is over and the queue pairs
  /// of unfinished WRITEs are destroyed, for which it waits for nothing from the peer.
  /// Stop: revokes.
  /// Errors, which say why the peer had not released it: timed_out; cancelled, if it was revoked;
  /// disconnected, if the peer was lost during a WRITE; withdrawn; out_of_resources.
  task<result<void>> end();
  /// The same, without waiting for the peer or the term.
  task<result<void>> revoke();

 private:
  detail::handle<detail::transfers::lease_state> state_;
};

}  // namespace adverb
