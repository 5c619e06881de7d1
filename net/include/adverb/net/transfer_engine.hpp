#pragma once

#include <adverb/net/rail_options.hpp>
#include <adverb/net/segment.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail::transfers {
class engine_state;
}

/// The notification of a WRITE for which a peer set `transfer_options::note`.
struct transfer_note {
  std::string text;
  std::string segment;
  std::string peer_address;
  /// Success means that all of the WRITE's data is in the segment. After an error, part of the data
  /// may be there, but no more of it will arrive over a rail.
  /// Errors: aborted, if the writer gave up; disconnected, if the writer was lost; lease_ended;
  /// withdrawn.
  result<void> outcome;
};

/// The memory owner's end of page transfers. An engine listens at one address for each NIC, and
/// exposes segments to every `transfer_peer` that connects. It serves them in the background until
/// it is destroyed or all of its reactor's tasks are cancelled. Use it only on the thread of the
/// reactor that created it.
class transfer_engine {
 public:
  /// Listens at each of up to 16 addresses. A peer needs to know only one of them. The arguments
  /// are copied during the call.
  /// Errors: those of `adverb::listen`; too_large.
  static task<result<transfer_engine>> listen(const protection_domain& domain,
                                              std::span<const std::string> addresses,
                                              const rail_options& options = {});
  static task<result<transfer_engine>> listen(const protection_domain& domain,
                                              std::string_view address,
                                              const rail_options& options = {});

  explicit transfer_engine(detail::counted_ptr<detail::transfers::engine_state> state) noexcept
      : state_(std::move(state)) {}

  /// Exposes `memory`, which must be registered in the engine's domain, as a segment with a name of
  /// 1 to 255 bytes. `allowed` is `access::remote_read`, `remote_write` or both. The memory's
  /// region must allow that access. The region must always allow `remote_read`, because a writer
  /// uses a READ to confirm that its data has arrived.
  /// Errors: invalid_argument; local_access; already_exists; closed.
  result<segment> expose(std::string_view name, registered_slice memory, access allowed);
  /// Like `expose`, but allocates `size` zeroed bytes, which the segment owns. A peer on the same
  /// host maps that memory and copies pages directly. A peer's mapping can't be revoked. This
  /// blocks while it registers the memory.
  /// Errors: those of `expose` and of `protection_domain::allocate`.
  result<segment> expose_mapped(std::string_view name, std::uint64_t size, access allowed);

  /// Waits for the note of a WRITE that has ended. Notes are returned oldest first. While 16,384
  /// notes are unread or belong to WRITEs in progress, a further WRITE with a note fails with
  /// `out_of_resources`.
  /// Cancellation: no note is lost.
  /// Errors: cancelled, closed.
  task<result<transfer_note>> next_note();

  /// The bound addresses, with their actual port numbers.
  [[nodiscard]] std::span<const std::string> local_addresses() const noexcept;

 private:
  detail::handle<detail::transfers::engine_state> state_;
};

}  // namespace adverb
