#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/region.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

#include "work_queue.hpp"

namespace adverb::detail {

class send_queue : public work_queue<send_entry> {
 public:
  /// Registers, on first use, a cell for each slot for atomics and flushes to land in.
  result<void> provide_scratch(const protection_domain& domain, const request_rules& rules) {
    if (scratch_) return {};
    result<region> cells =
        domain.allocate(std::uint64_t{std::bit_ceil(depth())} * atomic_size, access::read_target);
    if (!cells) return cells.error();
    scratch_bytes_ = cells->bytes();
    bind(rules, opcode::read, *cells, scratch_element_);
    scratch_ = std::move(*cells);
    return {};
  }

  /// Hands the device, in one call, every waiting request that has room. Returns an `errno` value.
  int post(ibv_qp& native) noexcept {
    if (!can_post()) return 0;
    // A report for each half of a full queue lets it be refilled before it runs dry.
    const std::uint32_t signal_interval = std::max(depth() / 2, 1U);
    std::uint32_t unsignalled = 0;
    slot* const first = &take_next();
    slot* last = first;
    while (can_post()) {
      slot& next = take_next();
      last->entry->native.next = &next.entry->native;
      // A request that waits for a receive at the peer holds its own report back, and the peer may
      // be waiting in turn for what the caller of the one before it does next.
      const bool may_wait =
          needs_receive(next.entry->completion.opcode) && !next.entry->receive_is_certain;
      if (++unsignalled == signal_interval || may_wait) signal(*last);
      if (last->unreported) unsignalled = 0;
      last = &next;
    }
    // Hardware frees slots only when a later signalled completion is polled.
    signal(*last);
    last->entry->native.next = nullptr;
    ++counted.doorbells;
    ibv_send_wr* refused = nullptr;
    const int status = ibv_post_send(&native, &first->entry->native, &refused);
    return post_error(status, refused);
  }

  /// Returns the entry if it failed. The rest of its completion was written when it was laid out,
  /// because not every device reports the length of a send.
  const send_entry* complete(const ibv_wc& native) noexcept {
    return account_for(native, [this](send_entry& entry, std::uint32_t slot_index) {
      if (!entry.uses_scratch) return;
      std::memcpy(&entry.fetched, &scratch_bytes_[offset_of_cell(slot_index)], atomic_size);
    });
  }

 private:
  static std::size_t offset_of_cell(std::uint32_t slot_index) noexcept {
    return std::size_t{slot_index} * atomic_size;
  }

  static void signal(slot& taken) noexcept {
    taken.entry->native.send_flags |= IBV_SEND_SIGNALED;
    taken.unreported = true;
  }

  slot& take_next() noexcept {
    const std::uint32_t slot_index = next_slot_index();
    slot& taken = occupy_slot();
    send_entry& entry = *taken.entry;
    entry.native.send_flags = entry.device_flags;
    taken.unreported = (entry.device_flags & IBV_SEND_SIGNALED) != 0;
    (is_fetch(entry.completion.opcode) ? counted.bytes_received : counted.bytes_sent) +=
        entry.completion.byte_length;
    if (entry.uses_scratch) {
      *entry.native.sg_list = {scratch_element_.addr + offset_of_cell(slot_index),
                               entry.completion.byte_length, scratch_element_.lkey};
    }
    return taken;
  }

  std::optional<region> scratch_;
  std::span<std::byte> scratch_bytes_;
  ibv_sge scratch_element_{};
};

}  // namespace adverb::detail
