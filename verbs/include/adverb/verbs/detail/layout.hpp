#pragma once

#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>

// Turns slices into `ibv_send_wr` and `ibv_recv_wr` structures. The common case is forced inline,
// so that the compiler keeps only the checks for the caller's opcode. All other cases are compiled
// into the library, and follow the rules in request_checks.hpp.

namespace adverb::detail {

/// The limits and capabilities against which one QP's work requests are checked.
struct request_rules {
  const domain_state* domain = nullptr;
  std::size_t device_index = 0;
  queue_pair_limits limits;
  device_capabilities capabilities;
  /// `limits.max_message_bytes`, widened to the type of a slice's size.
  std::uint64_t longest_slice = limits.max_message_bytes;
  /// The flags that a SEND or WRITE needs if it is not inline. On iWARP it must be signalled.
  unsigned flags_unless_inline = capabilities.acknowledged_sends ? 0U : unsigned{IBV_SEND_SIGNALED};
};

/// The fields of a work request other than its SGEs.
struct send_header {
  opcode kind;
  send_flags flags = send_flags::none;
  remote_slice remote;
  std::uint32_t immediate = 0;
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
};

/// Checks an awaited operation on any list of slices, and fills in its work request and SGEs. Empty
/// slices are skipped.
post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, send_entry& entry,
                   std::span<ibv_sge> elements) noexcept;
post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, receive_entry& entry,
                   std::span<ibv_sge> elements) noexcept;

/// Whether a request with one slice is valid and can take the fast path. It does not identify what
/// is wrong, so it needs only a few comparisons. `remote` is null unless `kind` is one-sided.
[[gnu::always_inline]] inline bool is_plain(const request_rules& rules, opcode kind,
                                            const registered_slice& slice,
                                            const remote_slice* remote, send_flags flags) noexcept {
  const region_keys* const region = origin_of(slice).region;
  // For an empty slice, `size() - 1` wraps around and fails the first test. Any other slice that is
  // passed to a QP has a region.
  return slice.size() - 1 < rules.longest_slice && region->ordinary_in == rules.domain &&
         (flags & (send_flags::fence | send_flags::inline_data)) == send_flags::none &&
         (!is_one_sided(kind) || remote->size() == slice.size()) &&
         (!is_fetch(kind) || has(region->allowed, access::read_target)) &&
         (!has_immediate(kind) || rules.capabilities.immediate_data);
}

/// The fast path of `lay_out`. Returns false if `is_plain` does, and the caller must then call
/// `lay_out`.
template <class Entry>
[[gnu::always_inline]] inline bool try_lay_out_plain(const request_rules& rules, opcode kind,
                                                     const registered_slice& slice,
                                                     const remote_slice* remote, send_flags flags,
                                                     std::uint32_t immediate, Entry& entry,
                                                     ibv_sge& element) noexcept {
  const auto length = static_cast<std::uint32_t>(slice.size());
  element.addr = slice.address();
  element.length = length;
  if (!is_plain(rules, kind, slice, remote, flags)) [[unlikely]] {
    return false;
  }
  const region_keys& region = *origin_of(slice).region;
  if constexpr (Entry::is_send) {
    unsigned needed = is_fetch(kind) ? unsigned{IBV_SEND_SIGNALED} : rules.flags_unless_inline;
    if (!is_fetch(kind) && length <= rules.limits.max_inline_bytes) needed = IBV_SEND_INLINE;
    entry.native.send_flags =
        needed | static_cast<unsigned>(flags & (send_flags::signalled | send_flags::solicited));
    entry.native.opcode = static_cast<ibv_wr_opcode>(kind);
    if (has_immediate(kind)) entry.native.imm_data = htonl(immediate);
    if (is_one_sided(kind)) {
      entry.native.wr.rdma.remote_addr = remote->address();
      entry.native.wr.rdma.rkey = remote->key();
    }
  }
  entry.native.num_sge = 1;
  element.lkey = region.by_device[rules.device_index].local;
  return true;
}

}  // namespace adverb::detail
