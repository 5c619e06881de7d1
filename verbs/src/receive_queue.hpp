#pragma once

#include <adverb/verbs/detail/request.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include "work_queue.hpp"

namespace adverb::detail {

/// Copies what a device says of a receive that succeeded.
inline void record_receipt(completion_record& record, const ibv_wc& native) noexcept {
  record.opcode = native.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? opcode::recv_of_write : opcode::recv;
  record.byte_length = native.byte_len;
  record.flags = static_cast<completion_flags>(native.wc_flags);
  record.immediate = ntohl(native.imm_data);
  record.source_queue_pair = native.src_qp;
  record.pkey_index = native.pkey_index;
}

class receive_queue : public work_queue<receive_entry> {
 public:
  /// Hands the device, in one call, every waiting receive that has room. Returns an `errno` value.
  int post(ibv_qp& native) noexcept {
    if (!can_post()) return 0;
    ibv_recv_wr* first = nullptr;
    ibv_recv_wr** link = &first;
    while (can_post()) {
      *link = &occupy_slot().entry->native;
      link = &(*link)->next;
    }
    *link = nullptr;
    ++counted.doorbells;
    ibv_recv_wr* refused = nullptr;
    const int status = ibv_post_recv(&native, first, &refused);
    return post_error(status, refused);
  }

  /// Returns the entry if it failed.
  const receive_entry* complete(const ibv_wc& native) noexcept {
    return account_for(native, [this, &native](receive_entry& entry, std::uint32_t /*slot*/) {
      record_receipt(entry.completion, native);
      counted.bytes_received += native.byte_len;
    });
  }
};

}  // namespace adverb::detail
