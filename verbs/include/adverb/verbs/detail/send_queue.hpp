#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/detail/work_queue.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/region.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

namespace adverb::detail {

class send_queue : public work_queue<send_entry> {
 public:
  /// Registers, on first use, a cell for each slot for atomics and flushes to land in.
  result<void> provide_scratch(const protection_domain& domain, const request_rules& rules) {
    if (scratch_) return {};
    result<region> cells =
        domain.allocate(std::uint64_t{std::bit_ceil(depth())} * atomic_size, access::read_target);
    if (!cells) return cells.error();
    bind(rules, opcode::read, *cells, scratch_element_);
    scratch_ = std::move(*cells);
    return {};
  }

  [[gnu::always_inline]] void enqueue(request<send_entry>& work, send_entry& entry) noexcept {
    work.in_flight = true;
    // A request that waits for a receive at the peer holds its own report back, and the peer may
    // be waiting in turn for what the caller of the one before it does next.
    if (entry.may_wait && has_waiting()) last_waiting().set_signalled();
    // A report for each half of a full queue lets it be refilled before it runs dry.
    if (entry.is_signalled() || 2 * ++unsignalled_ >= depth()) {
      entry.set_signalled();
      unsignalled_ = 0;
    }
    bytes_of(entry) += entry.completion.byte_length;
    append(work, entry);
  }

  void withdraw(request<send_entry>& work, error failure) noexcept {
    for (const send_entry& entry : std::span{work.entries, work.count})
      bytes_of(entry) -= entry.completion.byte_length;
    // It may have stood between the one before it and one that waits for a receive.
    if (work.entries != first_waiting()) work.entries->previous->set_signalled();
    work_queue::withdraw(work, std::move(failure));
  }

  /// Hands the device, in one call, every waiting request that has room. Returns an `errno` value.
  int post(ibv_qp& native) noexcept {
    const std::uint32_t count = postable();
    if (count == 0) return 0;
    unsignalled_ = 0;
    if (scratch_) assign_scratch(count);
    return hand_over(count, [&native](send_entry& first, send_entry& last, ibv_send_wr** refused) {
      // Hardware frees slots only when a later signalled completion is polled.
      last.set_signalled();
      return ibv_post_send(&native, &first.native, refused);
    });
  }

  /// Returns the record of a failure. The rest of a completion was written when its request was
  /// laid out, because not every device reports the length of a send.
  const completion_record* complete(const ibv_wc& native) noexcept {
    return account_for(native, [](send_entry& entry) {
      if (!entry.uses_scratch) return;
      std::memcpy(&entry.fetched, std::bit_cast<const void*>(entry.native.sg_list->addr),
                  atomic_size);
    });
  }

 private:
  std::uint64_t& bytes_of(const send_entry& entry) noexcept {
    return is_fetch(entry.completion.opcode) ? counted.bytes_received : counted.bytes_sent;
  }

  [[gnu::noinline]] void assign_scratch(std::uint32_t count) noexcept {
    for (send_entry* entry = first_waiting(); count > 0; --count, entry = next_of(*entry)) {
      if (!entry->uses_scratch) continue;
      const std::uint64_t cell = next_cell_++ % std::bit_ceil(depth());
      *entry->native.sg_list = {scratch_element_.addr + (cell * atomic_size),
                                entry->completion.byte_length, scratch_element_.lkey};
    }
  }

  std::uint32_t unsignalled_ = 0;
  std::uint32_t next_cell_ = 0;
  std::optional<region> scratch_;
  ibv_sge scratch_element_{};
};

/// The part of a connection's state that an awaiter calls inline.
class send_port : public counted {
 public:
  /// Queues a request of one entry for this turn's doorbell. It needs `takes(entry)`.
  [[gnu::always_inline]] void enqueue(request<send_entry>& work, send_entry& entry) noexcept {
    sends_.enqueue(work, entry);
    send_doorbell_.request();
  }

  /// A message can arrive, and want its reply, before the end of the handshake is reported.
  [[nodiscard]] bool takes_sends() const noexcept {
    return phase_ == phase::establishing || phase_ == phase::connected;
  }

  [[nodiscard]] bool takes(const send_entry& entry) const noexcept {
    return takes_sends() && (peer_serves_reads_ || !is_fetch(entry.completion.opcode));
  }

 protected:
  enum class phase : std::uint8_t { unconnected, establishing, connected, failing, ended };

  explicit send_port(callback<> post_sends) noexcept : send_doorbell_(post_sends) {}

  send_queue sends_;
  phase phase_ = phase::unconnected;
  bool peer_serves_reads_ = true;
  deferred send_doorbell_;
};

}  // namespace adverb::detail
