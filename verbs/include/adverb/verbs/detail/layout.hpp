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

// Turns slices into native work requests, and checks all that can be checked before the device
// sees them: it would answer a mistake by ending the connection, and not always with a clear
// status. All is forced inline, so that only the checks of a caller's own opcode remain.

namespace adverb::detail {

/// What one queue pair accepts.
struct request_rules {
  const domain_state* domain = nullptr;
  std::size_t device_index = 0;
  queue_pair_limits limits;
  device_capabilities capabilities;
  /// `limits.max_message_bytes`, as wide as a slice's size.
  std::uint64_t longest_slice = limits.max_message_bytes;
  /// What a SEND or WRITE that is not inline needs: see `finalize`.
  unsigned flags_unless_inline = capabilities.acknowledged_sends ? 0U : unsigned{IBV_SEND_SIGNALED};
};

/// A work request apart from its local memory.
struct send_header {
  opcode kind;
  send_flags flags = send_flags::none;
  remote_slice remote;
  std::uint32_t immediate = 0;
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
};

/// A scatter/gather list, as far as the checks care.
struct list_summary {
  std::uint64_t bytes = 0;
  std::uint32_t elements = 0;
  bool cpu_readable = true;
};

[[gnu::always_inline]] inline post_error bind(const request_rules& rules, opcode kind,
                                              const registered_slice& slice,
                                              ibv_sge& element) noexcept {
  const region_keys* const region = origin_of(slice).region;
  element = {.addr = slice.address(), .length = static_cast<std::uint32_t>(slice.size())};
  if (region == nullptr) return post_error::none;
  if (region->domain != rules.domain) return post_error::foreign_memory;
  if (is_fetch(kind) && !has(region->allowed, access::read_target)) {
    return post_error::not_a_read_target;
  }
  element.lkey = region->by_device[rules.device_index].local;
  return post_error::none;
}

inline bool cpu_can_read(const registered_slice& slice) noexcept {
  return origin_of(slice).region == nullptr || origin_of(slice).region->cpu_readable;
}

/// How many elements the device is given, of a list whose empty ones were left out. Some devices
/// read a length of 0 as 2 GiB, but Soft-iWARP wants one element in every receive and READ.
constexpr int posted_elements(opcode kind, const list_summary& list) noexcept {
  const bool needs_one = kind == opcode::recv || kind == opcode::read;
  return list.elements == 0 && needs_one ? 1 : static_cast<int>(list.elements);
}

[[gnu::always_inline]] inline void write_header(send_entry& entry,
                                                const send_header& header) noexcept {
  ibv_send_wr& native = entry.native;
  native.opcode = static_cast<ibv_wr_opcode>(header.kind);
  if (has_immediate(header.kind)) native.imm_data = htonl(header.immediate);
  if (is_atomic(header.kind)) {
    native.wr.atomic = {header.remote.address(), header.compare_or_add, header.swap,
                        header.remote.key()};
  } else if (is_one_sided(header.kind)) {
    native.wr.rdma = {header.remote.address(), header.remote.key()};
  }
}

[[gnu::always_inline]] inline post_error check_list(const request_rules& rules,
                                                    const list_summary& list) noexcept {
  if (list.elements > 1 && list.elements > rules.limits.max_elements)
    return post_error::too_many_elements;
  if (list.bytes > rules.limits.max_message_bytes) return post_error::too_long;
  return post_error::none;
}

[[gnu::always_inline]] inline post_error check_fetch(const request_rules& rules,
                                                     const send_entry& entry, send_flags flags,
                                                     const list_summary& list) noexcept {
  if (has(flags, send_flags::inline_data)) return post_error::not_inlinable;
  if (is_atomic(entry.kind())) {
    if (!rules.capabilities.atomics) return post_error::no_atomics;
    if (list.bytes != atomic_size || list.elements != 1) return post_error::bad_atomic_size;
    if (entry.native.wr.atomic.remote_addr % atomic_size != 0) return post_error::misaligned_atomic;
    return post_error::none;
  }
  if (has(flags, send_flags::fence) && !rules.capabilities.fenced_reads) {
    return post_error::no_fenced_reads;
  }
  if (list.elements > 1 && list.elements > rules.limits.max_read_elements)
    return post_error::too_many_read_elements;
  return post_error::none;
}

/// Checks an entry whose header and SGEs are written, and works out its flags.
[[gnu::always_inline]] inline post_error finalize(const request_rules& rules, send_entry& entry,
                                                  send_flags flags,
                                                  const list_summary& list) noexcept {
  const opcode kind = entry.kind();
  const bool fits_inline = !is_fetch(kind) && list.bytes <= rules.limits.max_inline_bytes;
  // Inlining copies at the post, before the READ that a fence waits for has filled the buffer.
  const bool may_copy_now = list.cpu_readable && !has(flags, send_flags::fence);
  const bool inlined =
      fits_inline && list.bytes > 0 && (may_copy_now || has(flags, send_flags::inline_data));
  // A later completion vouches for an earlier request only where completions come in order. On
  // iWARP a large request is still being sent from its buffer, and a READ is overtaken.
  const bool signalled = is_fetch(kind) || !(inlined || rules.capabilities.acknowledged_sends);
  const send_flags kept =
      flags & (send_flags::fence | send_flags::signalled | send_flags::solicited);
  entry.native.send_flags =
      static_cast<unsigned>(kept | (inlined ? send_flags::inline_data : send_flags::none) |
                            (signalled ? send_flags::signalled : send_flags::none));
  entry.native.num_sge = posted_elements(kind, list);

  if (const post_error found = check_list(rules, list); found != post_error::none) return found;
  if (is_fetch(kind)) return check_fetch(rules, entry, flags, list);
  if (has_immediate(kind) && !rules.capabilities.immediate_data)
    return post_error::no_immediate_data;
  if (has(flags, send_flags::inline_data) && !fits_inline) return post_error::too_long_to_inline;
  return post_error::none;
}

[[gnu::always_inline]] inline post_error finalize(const request_rules& rules, receive_entry& entry,
                                                  const list_summary& list) noexcept {
  entry.native.num_sge = posted_elements(opcode::recv, list);
  return check_list(rules, list);
}

/// `finalize` for an awaited operation, whose remote slice must be exactly as long as its list.
[[gnu::always_inline]] inline post_error finalize_exact(const request_rules& rules,
                                                        send_entry& entry,
                                                        const send_header& header,
                                                        const list_summary& list) noexcept {
  if (!header.remote.valid()) [[unlikely]] {
    return post_error::invalid_remote_slice;
  }
  const post_error found = finalize(rules, entry, header.flags, list);
  if (found != post_error::none || !is_one_sided(header.kind) || header.remote.size() == list.bytes)
      [[likely]] {
    return found;
  }
  return is_atomic(header.kind) ? post_error::bad_atomic_size : post_error::lengths_differ;
}

/// Lays out an awaited operation on any list, leaving its empty slices out.
post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, send_entry& entry,
                   std::span<ibv_sge> elements) noexcept;
post_error lay_out(const request_rules& rules, const send_header& header,
                   std::span<const registered_slice> slices, receive_entry& entry,
                   std::span<ibv_sge> elements) noexcept;

/// Whether a request of one slice is valid and needs no special care. This tells no fault from
/// another, and so comes to a few comparisons. `remote` is null unless `kind` is one-sided.
[[gnu::always_inline]] inline bool is_plain(const request_rules& rules, opcode kind,
                                            const registered_slice& slice,
                                            const remote_slice* remote, send_flags flags) noexcept {
  const region_keys* const region = origin_of(slice).region;
  // An empty slice wraps around. Every other one that a queue pair is given has a region.
  return slice.size() - 1 < rules.longest_slice && region->domain == rules.domain &&
         (flags & (send_flags::fence | send_flags::inline_data)) == send_flags::none &&
         (!is_one_sided(kind) || remote->size() == slice.size()) &&
         (!is_fetch(kind) || has(region->allowed, access::read_target)) &&
         (!has_immediate(kind) || rules.capabilities.immediate_data);
}

/// Does what `lay_out` would, if the request `is_plain`. Says whether it was.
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
    if (!is_fetch(kind) && length <= rules.limits.max_inline_bytes && region.cpu_readable)
      needed = IBV_SEND_INLINE;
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
