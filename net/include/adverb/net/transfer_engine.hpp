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

/// What a peer sent with a WRITE, as `transfer_options::note`.
struct transfer_note {
  std::string text;
  std::string segment;
  std::string peer_address;
  /// Success means that all of the WRITE's data is in the segment. Otherwise some may be, and no
  /// more will come over a rail.
  /// Errors: aborted, if the writer gave up; disconnected, if it was lost; lease_ended; withdrawn.
  result<void> outcome;
};

/// The owner's end of page transfers: it offers segments to each `transfer_peer` that connects, at
/// one address for each NIC. It belongs to the reactor that made it, and serves in the background
/// until it is destroyed or all of that reactor's tasks are asked to stop.
class transfer_engine {
 public:
  /// Listens at each of up to 16 addresses. A peer needs to know only one of them. The arguments
  /// are copied at once. Errors: those of `adverb::listen`; too_large.
  static task<result<transfer_engine>> listen(const protection_domain& domain,
                                              std::span<const std::string> addresses,
                                              const rail_options& options = {});
  static task<result<transfer_engine>> listen(const protection_domain& domain,
                                              std::string_view address,
                                              const rail_options& options = {});

  explicit transfer_engine(detail::counted_ptr<detail::transfers::engine_state> state) noexcept
      : state_(std::move(state)) {}

  /// Offers memory of the engine's domain under a name of 1 to 255 bytes. `allowed` is
  /// `access::remote_read`, `remote_write` or both. The region must allow that, and `remote_read`
  /// in any case, since a writer learns by a READ that its data has arrived. Errors:
  /// invalid_argument; local_access; already_exists; closed.
  result<segment> expose(std::string_view name, registered_slice memory, access allowed);
  /// The same for `size` zeroed bytes that the segment owns, and that a peer on this host maps and
  /// copies from directly. Nothing can take a mapping back. It blocks while it registers them.
  /// Errors: also those of `protection_domain::allocate`.
  result<segment> expose_mapped(std::string_view name, std::uint64_t size, access allowed);

  /// Takes the note of a WRITE that has ended, oldest first. While 16,384 are unread or under way,
  /// a further WRITE with a note fails as `out_of_resources`.
  /// Stop: loses none. Errors: cancelled, closed.
  task<result<transfer_note>> next_note();

  /// The addresses as bound, with their real ports.
  [[nodiscard]] std::span<const std::string> local_addresses() const noexcept;

 private:
  detail::handle<detail::transfers::engine_state> state_;
};

}  // namespace adverb
