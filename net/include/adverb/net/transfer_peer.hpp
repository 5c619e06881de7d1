#pragma once

#include <adverb/net/rail_options.hpp>
#include <adverb/net/transfer_plan.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/transport.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace adverb {

namespace detail::transfers {
class checked_plan;
class peer_state;
}  // namespace detail::transfers

/// Options for one transfer. They are copied during the call that takes them.
struct transfer_options {
  /// The `lease::token` of a lease that covers the remote pages. Without a lease, nothing prevents
  /// the owner from reusing the pages during the transfer.
  std::optional<std::span<const std::byte>> lease;
  /// A successful transfer releases its lease, unless this is set. A failed transfer does not
  /// release its lease, except where the only failure was that the owner's confirmation did not
  /// arrive.
  bool keep_lease = false;
  /// For a WRITE: up to 4096 arbitrary bytes, which the owner gets from
  /// `transfer_engine::next_note` after all of the data has arrived. Leave it empty to send no
  /// note.
  std::string_view note = {};
};

/// Attached to the error of a failed transfer, unless the plan failed validation. Get it with
/// `error.attachment<completed_pages>()`.
struct completed_pages {
  /// For each page or range of the plan, whether all of it has arrived. A page of a READ counts
  /// only if the owner also confirmed that the segment and the lease were still valid.
  std::vector<bool> is_complete;
};

/// One rail's totals, over all of its connections.
struct rail_counters {
  std::string address;
  std::optional<socket_address> source;
  /// Empty until the rail has connected.
  std::optional<adverb::transport> transport;
  bool is_connected = false;
  std::uint64_t bytes = 0;     ///< The bytes of the pages that the rail has completed.
  std::uint64_t requests = 0;  ///< The work requests that carried those pages.
  std::uint64_t failures = 0;  ///< Lost connections, not counting failed attempts to connect.
  std::optional<error> last_error;
};

/// A plan that is validated once and can be run many times. `transfer_peer::prepare_read` and
/// `prepare_write` create one. Like a prepared request, it keeps the pool buffer that it uses
/// allocated, and must not be run after its region has been destroyed.
class prepared_transfer {
 public:
  prepared_transfer(detail::counted_ptr<detail::transfers::peer_state> peer,
                    detail::counted_ptr<detail::transfers::checked_plan> plan) noexcept
      : peer_(std::move(peer)), plan_(std::move(plan)) {}

  /// Runs the plan, with the rules and the errors of `transfer_peer::read` or `write`.
  task<result<void>> execute(const transfer_options& options = {}) const;

 private:
  detail::counted_ptr<detail::transfers::peer_state> peer_;
  detail::counted_ptr<detail::transfers::checked_plan> plan_;
};

/// Reads and writes the segments of another process's `transfer_engine`, over all rails to that
/// engine at once. Use it only on the thread of the reactor that created it. There, any number of
/// transfers may run concurrently.
///
/// A failed rail is reconnected in the background, even if the engine has restarted. Destroying the
/// `transfer_peer`, or cancelling all of the reactor's tasks, fails its transfers with `closed`.
class transfer_peer {
 public:
  /// Connects to one of the engine's addresses and learns the others. It then waits up to
  /// `stall_limit` for the rails to those to connect. Local pages must be registered in `domain`.
  /// The arguments are copied during the call.
  /// Errors: those of `channel::connect`; protocol_violation, if `to` is not a transfer engine.
  static task<result<transfer_peer>> connect(const protection_domain& domain, std::string_view to,
                                             const rail_options& options = {});

  explicit transfer_peer(detail::counted_ptr<detail::transfers::peer_state> state) noexcept
      : state_(std::move(state)) {}

  /// Looks up a segment by name. The result is valid until the engine restarts or withdraws the
  /// segment.
  /// Errors: not_found, invalid_argument, disconnected, cancelled, closed.
  task<result<remote_segment>> open(std::string_view name);

  /// Copies the remote pages into the local pages, which need `access::read_target`. The plan is
  /// validated and copied during the call, so its lists need not outlive the call. Pages are
  /// transferred in any order, and concurrent transfers are not ordered with each other.
  ///
  /// Buffers: devices may access the local pages until the await returns, whatever the outcome.
  /// Cancellation: posts no more work requests, and waits for the posted ones, unless their rail
  /// stalls. It then waits up to 100 ms for the owner to confirm the pages that were read.
  /// Errors: validation fails, before any data is transferred, with out_of_range, for a page
  /// outside its memory or its lease; length_mismatch, for lists of different lengths;
  /// invalid_argument, for example if target pages overlap; too_large; local_access; remote_access,
  /// if the segment or the lease does not allow the access. Later errors have `completed_pages`
  /// attached: lease_ended; withdrawn; peer_restarted; disconnected, after `give_up_after`;
  /// cancelled; closed; out_of_resources.
  task<result<void>> read(const page_plan& plan, const transfer_options& options = {});
  task<result<void>> read(const range_plan& plan, const transfer_options& options = {});

  /// Copies the local pages into the remote pages, with the rules and the errors of `read`. Success
  /// means that the data is in the segment.
  ///
  /// Data of a failed WRITE can still arrive, but not after the owner has received the WRITE's
  /// note, or after a later WRITE of this `transfer_peer` has begun. A WRITE that fails here while
  /// it waits for the owner's confirmation may still be reported to the owner as a success.
  task<result<void>> write(const page_plan& plan, const transfer_options& options = {});
  task<result<void>> write(const range_plan& plan, const transfer_options& options = {});

  result<prepared_transfer> prepare_read(const page_plan& plan) const;
  result<prepared_transfer> prepare_read(const range_plan& plan) const;
  result<prepared_transfer> prepare_write(const page_plan& plan) const;
  result<prepared_transfer> prepare_write(const range_plan& plan) const;

  /// Releases a lease, so that the owner can reuse its pages. Call this after transfers that set
  /// `keep_lease` or that failed.
  /// Errors: invalid_argument, lease_ended, withdrawn, peer_restarted, disconnected, cancelled,
  /// closed.
  task<result<void>> release(std::span<const std::byte> token);

  [[nodiscard]] std::vector<rail_counters> rails() const;
  /// The number of bytes that were copied through mapped segments instead of over a rail.
  [[nodiscard]] std::uint64_t mapped_bytes() const noexcept;

 private:
  detail::handle<detail::transfers::peer_state> state_;
};

}  // namespace adverb
