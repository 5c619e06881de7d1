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

/// These are copied when the transfer is called.
struct transfer_options {
  /// The `lease::token` of a lease that covers the remote pages. Without one, nothing keeps their
  /// owner from reusing them meanwhile.
  std::optional<std::span<const std::byte>> lease;
  /// A transfer that succeeds releases its lease, unless this is set. One that fails does not,
  /// unless it was only the owner's confirmation that did not arrive.
  bool keep_lease = false;
  /// For a WRITE: up to 4096 bytes of any kind, which reach `transfer_engine::next_note` after all
  /// of the data. Empty for no note.
  std::string_view note = {};
};

/// What the error of a transfer carries: `error.attachment<completed_pages>()`. A plan that was
/// refused has none.
struct completed_pages {
  /// For each page or range of the plan, whether it has arrived whole. For a READ, that also takes
  /// the owner's word that the segment and the lease were still valid.
  std::vector<bool> is_complete;
};

/// One rail's totals, over all of its connections.
struct rail_counters {
  std::string address;
  std::optional<socket_address> source;
  /// Empty until it has connected.
  std::optional<adverb::transport> transport;
  bool is_connected = false;
  std::uint64_t bytes = 0;     ///< Of the pages that it has completed.
  std::uint64_t requests = 0;  ///< The work requests that those took.
  std::uint64_t failures = 0;  ///< Connections that were lost. A failed try to connect is none.
  std::optional<error> last_error;
};

/// A plan that is checked once and run many times; `transfer_peer::prepare_read` and
/// `prepare_write` make one. Like a prepared request, it holds its pool buffer, and must not be run
/// once its region is gone.
class prepared_transfer {
 public:
  prepared_transfer(detail::counted_ptr<detail::transfers::peer_state> peer,
                    detail::counted_ptr<detail::transfers::checked_plan> plan) noexcept
      : peer_(std::move(peer)), plan_(std::move(plan)) {}

  /// As `transfer_peer::read` or `write`.
  task<result<void>> execute(const transfer_options& options = {}) const;

 private:
  detail::counted_ptr<detail::transfers::peer_state> peer_;
  detail::counted_ptr<detail::transfers::checked_plan> plan_;
};

/// Reads and writes the segments of another process's `transfer_engine`, over all rails to it at
/// once. It belongs to the reactor that made it, where any number of transfers may run together.
///
/// It connects a failed rail again in the background, also to a new run of the engine. Destroying
/// it, or asking all of the reactor's tasks to stop, fails its transfers as `closed`.
class transfer_peer {
 public:
  /// Connects to one of the engine's addresses, learns the others, and gives each up to
  /// `stall_limit` to connect too. Local pages must be memory of `domain`. The arguments are copied
  /// at once. Errors: those of `channel::connect`; protocol_violation, if that is no engine.
  static task<result<transfer_peer>> connect(const protection_domain& domain, std::string_view to,
                                             const rail_options& options = {});

  explicit transfer_peer(detail::counted_ptr<detail::transfers::peer_state> state) noexcept
      : state_(std::move(state)) {}

  /// Finds a segment of the engine's present run.
  /// Errors: not_found, invalid_argument, disconnected, cancelled, closed.
  task<result<remote_segment>> open(std::string_view name);

  /// Copies the remote pages into the local ones, which need `access::read_target`. The plan is
  /// checked and copied at once, so its lists need not outlive the call. Pages move in any order,
  /// and transfers that run together keep none among each other.
  ///
  /// Buffers: the devices' until the await returns, whatever the outcome.
  /// Stop: posts no more, and waits for what is posted, until that rail has stalled. The owner then
  /// gets 100 ms to confirm the pages that were read.
  /// Errors, before anything moves: out_of_range, for a page outside its memory or its lease;
  /// length_mismatch, for lists of different lengths; invalid_argument, also if targets overlap;
  /// too_large; local_access; remote_access, if the segment or the lease does not allow it.
  /// Errors, with `completed_pages`: lease_ended, withdrawn, peer_restarted; disconnected, after
  /// `give_up_after`; cancelled, closed, out_of_resources.
  task<result<void>> read(const page_plan& plan, const transfer_options& options = {});
  task<result<void>> read(const range_plan& plan, const transfer_options& options = {});

  /// The same in the other direction. Success means that the data is in the segment. After a
  /// failure, nothing of it lands once the owner has its note, or a later WRITE of this object has
  /// begun. A WRITE that fails while it waits for its confirmation may succeed at the owner.
  task<result<void>> write(const page_plan& plan, const transfer_options& options = {});
  task<result<void>> write(const range_plan& plan, const transfer_options& options = {});

  result<prepared_transfer> prepare_read(const page_plan& plan) const;
  result<prepared_transfer> prepare_read(const range_plan& plan) const;
  result<prepared_transfer> prepare_write(const page_plan& plan) const;
  result<prepared_transfer> prepare_write(const range_plan& plan) const;

  /// Lets the owner have the pages of a lease back, after transfers that kept it or that failed.
  /// Errors: invalid_argument, lease_ended, withdrawn, peer_restarted, disconnected, cancelled,
  /// closed.
  task<result<void>> release(std::span<const std::byte> token);

  [[nodiscard]] std::vector<rail_counters> rails() const;
  /// The bytes that were copied through mappings, and so over no rail.
  [[nodiscard]] std::uint64_t mapped_bytes() const noexcept;

 private:
  detail::handle<detail::transfers::peer_state> state_;
};

}  // namespace adverb
