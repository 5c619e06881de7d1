#pragma once

#include <adverb/verbs/detail/request.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <adverb/verbs/detail/work_queue.hpp>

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
  void enqueue(request<receive_entry>& work) noexcept {
    work.in_flight = true;
    for (receive_entry& entry : std::span{work.entries, work.count}) append(work, entry);
  }

  /// Hands the device, in one call, every waiting receive that has room. Returns an `errno` value.
  int post(ibv_qp& native) noexcept {
    const std::uint32_t count = postable();
    if (count == 0) return 0;
    return hand_over(
        count, [&native](receive_entry& first, receive_entry& /*last*/, ibv_recv_wr** refused) {
          return ibv_post_recv(&native, &first.native, refused);
        });
  }

  /// Returns the record of a failure.
  const completion_record* complete(const ibv_wc& native) noexcept {
    return account_for(native, [this, &native](receive_entry& entry) {
      record_receipt(entry.completion, native);
      counted.bytes_received += native.byte_len;
    });
  }
};

}  // namespace adverb::detail
