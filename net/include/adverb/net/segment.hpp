#pragma once

#include <adverb/net/lease.hpp>
#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/task.hpp>

#include <span>
#include <utility>

namespace adverb {

namespace detail::transfers {
class segment_state;
}

/// Registered memory that a `transfer_engine` exposes to its peers under a name. Use it only on the
/// thread of the engine's reactor. Destroying the segment, its engine or its region withdraws the
/// segment. That blocks the reactor if a WRITE is in progress on an RDMA device.
class segment {
 public:
  explicit segment(detail::counted_ptr<detail::transfers::segment_state> state) noexcept
      : state_(std::move(state)) {}

  [[nodiscard]] registered_slice memory() const noexcept;

  /// Creates a lease that lasts for `term` from now, and lets any peer that presents its token
  /// transfer the given pages or ranges. `allowed` is `access::remote_read`, `remote_write` or
  /// both. Leases may overlap. The list of pages or ranges is copied during the call.
  /// Errors: invalid_argument; out_of_range; too_large; local_access, for an access that the
  /// segment does not allow; withdrawn.
  result<lease> lend(const page_set& pages, access allowed, saturating_duration term);
  result<lease> lend(std::span<const byte_range> ranges, access allowed, saturating_duration term);

  /// Frees the segment's name and revokes its leases. Once this returns, no WRITE changes the
  /// segment, except through a mapping (see `transfer_engine::expose_mapped`). Every unfinished
  /// transfer fails with `withdrawn`.
  /// Cancellation: has no effect.
  task<void> withdraw();

 private:
  detail::handle<detail::transfers::segment_state> state_;
};

}  // namespace adverb
