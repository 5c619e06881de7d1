#pragma once

#include <adverb/verbs/detail/layout.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <cstdint>

#include "memory/domain_state.hpp"

// Fills in a work request, and checks all that can be checked before the device sees it: the device
// would answer a mistake by ending the connection, and not always with a clear status.

namespace adverb::detail {

/// A scatter/gather list, as far as the checks care.
struct list_summary {
  std::uint64_t bytes = 0;
  std::uint32_t elements = 0;
  bool cpu_readable = true;  ///< All of it is known to be.
  bool bars_cpu = false;     ///< Some of it is known not to be.
};

/// Whether the queue pair's device can get at a region of its domain.
inline bool can_reach(const request_rules& rules, const region_keys& region) noexcept {
  return region.cpu_accessible || !driver::of(rules.domain->devices[rules.device_index]).is_cpu;
}

/// For a region that is not `ordinary_in` the queue pair's domain.
inline post_error check_unusual(const request_rules& rules, opcode kind,
                                const region_keys& region) noexcept {
  if (region.domain != rules.domain) return post_error::foreign_memory;
  if (!can_reach(rules, region)) return post_error::unreachable_memory;
  if (!region.writable && (kind == opcode::recv || is_fetch(kind))) {
    return post_error::read_only_target;
  }
  // mlx5 puts a small message in the CQE, and its provider copies that out with the CPU.
  if (!region.cpu_accessible && kind == opcode::recv) return post_error::receive_needs_cpu;
  return post_error::none;
}

[[gnu::always_inline]] inline post_error bind(const request_rules& rules, opcode kind,
                                              const registered_slice& slice,
                                              ibv_sge& element) noexcept {
  const region_keys* const region = origin_of(slice).region;
  element = {.addr = slice.address(), .length = static_cast<std::uint32_t>(slice.size())};
  if (region == nullptr) return post_error::none;
  if (region->ordinary_in != rules.domain) {
    const post_error found = check_unusual(rules, kind, *region);
    if (found != post_error::none) return found;
  }
  if (is_fetch(kind) && !has(region->allowed, access::read_target)) {
    return post_error::not_a_read_target;
  }
  element.lkey = region->by_device[rules.device_index].local;
  return post_error::none;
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
  if (list.elements > rules.limits.max_elements) return post_error::too_many_elements;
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
  if (list.elements > rules.limits.max_read_elements) return post_error::too_many_read_elements;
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
  if (kind == opcode::send_with_invalidate && !rules.capabilities.remote_invalidation)
    return post_error::no_remote_invalidation;
  if (!has(flags, send_flags::inline_data)) return post_error::none;
  if (list.bars_cpu) return post_error::inlining_needs_cpu;
  return fits_inline ? post_error::none : post_error::too_long_to_inline;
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

}  // namespace adverb::detail
