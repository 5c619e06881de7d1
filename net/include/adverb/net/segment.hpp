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

/// Memory that a `transfer_engine` offers to its peers under a name. It belongs to the engine's
/// reactor. Destroying it, its engine or its region withdraws it, and blocks as a `lease` does.
class segment {
 public:
  explicit segment(detail::counted_ptr<detail::transfers::segment_state> state) noexcept
      : state_(std::move(state)) {}

  [[nodiscard]] registered_slice memory() const noexcept;

  /// Lends pages for `term` from now on, to whichever peer shows the lease's token. `allowed` is
  /// `access::remote_read`, `remote_write` or both. Leases may overlap. The list is copied at once.
  /// Errors: invalid_argument; out_of_range; too_large; local_access, for an access that the
  /// segment does not allow; withdrawn.
  result<lease> lend(const page_set& pages, access allowed, saturating_duration term);
  result<lease> lend(std::span<const byte_range> ranges, access allowed, saturating_duration term);

  /// Frees the name and revokes the leases. Once it returns, no WRITE lands in the segment, other
  /// than through a mapping, and every transfer that has not finished fails as `withdrawn`.
  /// Stop: has no effect.
  task<void> withdraw();

 private:
  detail::handle<detail::transfers::segment_state> state_;
};

}  // namespace adverb
