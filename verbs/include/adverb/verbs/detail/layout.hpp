#pragma once

#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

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

[[gnu::always_inline]] inline refusal bind(const request_rules& rules, opcode kind,
                                           const registered_slice& slice,
                                           ibv_sge& element) noexcept {
  const region_keys* const region = origin_of(slice).region;
  element = {.addr = slice.address(), .length = static_cast<std::uint32_t>(slice.size())};
  if (region == nullptr) return refusal::none;
  if (region->domain != rules.domain) return refusal::foreign_memory;
  if (is_fetch(kind) && !has(region->allowed, access::read_target)) {
    return refusal::not_a_read_target;
  }
  if (slice.size() > rules.limits.max_message_bytes) return refusal::too_long;
  element.lkey = region->by_device[rules.device_index].local;
  return refusal::none;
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
  entry.completion.opcode = header.kind;
  native.opcode = static_cast<ibv_wr_opcode>(header.kind);
  native.imm_data = htonl(header.immediate);
  if (is_atomic(header.kind)) {
    native.wr.atomic = {header.remote.address(), header.compare_or_add, header.swap,
                        header.remote.key()};
  } else {
    native.wr.rdma = {header.remote.address(), header.remote.key()};
  }
}

[[gnu::always_inline]] inline refusal check_list(const request_rules& rules,
                                                 const list_summary& list) noexcept {
  if (list.elements > rules.limits.max_elements) return refusal::too_many_elements;
  if (list.bytes > rules.limits.max_message_bytes) return refusal::too_long;
  return refusal::none;
}

[[gnu::always_inline]] inline refusal check_fetch(const request_rules& rules,
                                                  const send_entry& entry, send_flags flags,
                                                  const list_summary& list) noexcept {
  if (has(flags, send_flags::inline_data)) return refusal::not_inlinable;
  if (is_atomic(entry.completion.opcode)) {
    if (!rules.capabilities.atomics) return refusal::no_atomics;
    if (list.bytes != atomic_size || list.elements != 1) return refusal::bad_atomic_size;
    if (entry.native.wr.atomic.remote_addr % atomic_size != 0) return refusal::misaligned_atomic;
    return refusal::none;
  }
  if (has(flags, send_flags::fence) && !rules.capabilities.fenced_reads) {
    return refusal::no_fenced_reads;
  }
  if (list.elements > rules.limits.max_read_elements) return refusal::too_many_read_elements;
  return refusal::none;
}

/// Checks an entry whose header and elements are written, and works out its flags.
[[gnu::always_inline]] inline refusal seal(const request_rules& rules, send_entry& entry,
                                           send_flags flags, const list_summary& list) noexcept {
  const opcode kind = entry.completion.opcode;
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
  entry.may_wait = needs_receive(kind);
  entry.native.send_flags =
      static_cast<unsigned>(kept | (inlined ? send_flags::inline_data : send_flags::none) |
                            (signalled ? send_flags::signalled : send_flags::none));
  entry.native.num_sge = posted_elements(kind, list);
  entry.completion.byte_length = static_cast<std::uint32_t>(list.bytes);

  if (const refusal found = check_list(rules, list); found != refusal::none) return found;
  if (is_fetch(kind)) return check_fetch(rules, entry, flags, list);
  if (has_immediate(kind) && !rules.capabilities.immediate_data) return refusal::no_immediate_data;
  if (has(flags, send_flags::inline_data) && !fits_inline) return refusal::too_long_to_inline;
  return refusal::none;
}

[[gnu::always_inline]] inline refusal seal(const request_rules& rules, receive_entry& entry,
                                           const list_summary& list) noexcept {
  entry.native.num_sge = posted_elements(opcode::recv, list);
  if (rules.limits.receive_depth == 0) return refusal::receives_are_shared;
  return check_list(rules, list);
}

}  // namespace adverb::detail
