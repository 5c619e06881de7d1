#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/verbs/flags.hpp>

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

// Fields that a designated initializer leaves out are meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace adverb {

enum class opcode : std::uint8_t {
  write = IBV_WR_RDMA_WRITE,
  write_with_immediate = IBV_WR_RDMA_WRITE_WITH_IMM,
  send = IBV_WR_SEND,
  send_with_immediate = IBV_WR_SEND_WITH_IMM,
  send_with_invalidate = IBV_WR_SEND_WITH_INV,
  read = IBV_WR_RDMA_READ,
  compare_swap = IBV_WR_ATOMIC_CMP_AND_SWP,
  fetch_add = IBV_WR_ATOMIC_FETCH_AND_ADD,
  recv = IBV_WC_RECV,
  /// A receive that was consumed by the peer's `write_with_immediate`. Its buffer is unchanged.
  recv_of_write = IBV_WC_RECV_RDMA_WITH_IMM,
};

/// The values of `ibv_wc_status`, with the same numbers.
enum class completion_status : std::uint8_t {
  success = IBV_WC_SUCCESS,
  local_length_error = IBV_WC_LOC_LEN_ERR,
  local_queue_pair_error = IBV_WC_LOC_QP_OP_ERR,
  local_end_to_end_context_error = IBV_WC_LOC_EEC_OP_ERR,
  local_protection_error = IBV_WC_LOC_PROT_ERR,
  flushed = IBV_WC_WR_FLUSH_ERR,
  memory_window_bind_error = IBV_WC_MW_BIND_ERR,
  bad_response = IBV_WC_BAD_RESP_ERR,
  local_access_error = IBV_WC_LOC_ACCESS_ERR,
  remote_invalid_request = IBV_WC_REM_INV_REQ_ERR,
  remote_access_error = IBV_WC_REM_ACCESS_ERR,
  remote_operation_error = IBV_WC_REM_OP_ERR,
  retries_exceeded = IBV_WC_RETRY_EXC_ERR,
  receiver_not_ready_retries_exceeded = IBV_WC_RNR_RETRY_EXC_ERR,
  local_datagram_domain_violation = IBV_WC_LOC_RDD_VIOL_ERR,
  remote_invalid_datagram_request = IBV_WC_REM_INV_RD_REQ_ERR,
  remote_aborted = IBV_WC_REM_ABORT_ERR,
  invalid_end_to_end_context_number = IBV_WC_INV_EECN_ERR,
  invalid_end_to_end_context_state = IBV_WC_INV_EEC_STATE_ERR,
  fatal_error = IBV_WC_FATAL_ERR,
  response_timeout = IBV_WC_RESP_TIMEOUT_ERR,
  general_error = IBV_WC_GENERAL_ERR,
  tag_matching_error = IBV_WC_TM_ERR,
  tag_matching_rendezvous_incomplete = IBV_WC_TM_RNDV_INCOMPLETE,
};

[[nodiscard]] std::string_view to_string(opcode operation) noexcept;
[[nodiscard]] std::string_view to_string(completion_status status) noexcept;

namespace detail {

/// The fields of an `ibv_wc` from `opcode` to `slid`, in the same layout, so that one `memcpy`
/// copies them from a CQE.
struct completion_fields {
  void copy_from(const ibv_wc& cqe) noexcept {
    static_assert(offsetof(ibv_wc, pkey_index) - offsetof(ibv_wc, opcode) ==
                  offsetof(completion_fields, pkey_index));
    std::memcpy(this, reinterpret_cast<const std::byte*>(&cqe) + offsetof(ibv_wc, opcode),
                sizeof *this);
  }

  /// The low byte is an `adverb::opcode`, which for a receive equals the device's `ibv_wc_opcode`.
  /// The next byte is the `completion_status` of a failure.
  std::uint32_t opcode_and_status;
  std::uint32_t vendor_error;
  std::uint32_t byte_length;
  std::uint32_t immediate;  ///< In network byte order.
  std::uint32_t queue_pair_number;
  std::uint32_t source_queue_pair;
  std::uint32_t flags;
  std::uint16_t pkey_index;
  std::uint16_t source_lid;
};

constexpr std::uint32_t pack(opcode kind,
                             completion_status status = completion_status::success) noexcept {
  return static_cast<std::uint32_t>(kind) | (static_cast<std::uint32_t>(status) << 8U);
}

}  // namespace detail

/// The outcome of a work request, like an `ibv_wc`. It is a copyable value.
///
/// The error of a failed work request has one attached: `error.attachment<work_completion>()`.
/// Unlike in a failed `ibv_wc`, the id, opcode and length are then still valid on every device,
/// because adverb takes them from the work request.
class work_completion {
 public:
  work_completion() noexcept = default;
  work_completion(std::uint64_t id, const detail::completion_fields& fields) noexcept
      : fields_(fields), id_(id) {}

  /// The value that was passed to the work request's `set_id`, or 0.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] completion_status status() const noexcept {
    return static_cast<completion_status>(fields_.opcode_and_status >> 8U);
  }
  [[nodiscard]] adverb::opcode opcode() const noexcept {
    return static_cast<adverb::opcode>(fields_.opcode_and_status & 0xffU);
  }
  /// True if the completion is from the send queue, that is, for anything but a receive.
  [[nodiscard]] bool is_send() const noexcept { return opcode() < adverb::opcode::recv; }
  /// The length of the work request. For a receive, it is the number of bytes that the peer sent or
  /// wrote, or 0 on failure.
  [[nodiscard]] std::uint32_t byte_length() const noexcept { return fields_.byte_length; }
  [[nodiscard]] std::uint32_t queue_pair_number() const noexcept {
    return fields_.queue_pair_number;
  }
  [[nodiscard]] std::uint32_t vendor_error() const noexcept {
    return status() == completion_status::success ? 0 : fields_.vendor_error;
  }

  /// `flags`, `source_queue_pair`, `pkey_index` and `immediate` return what the device reported for
  /// a receive. For other completions they return 0 or an empty value.
  [[nodiscard]] completion_flags flags() const noexcept {
    return static_cast<completion_flags>(fields_.flags);
  }
  [[nodiscard]] std::uint32_t source_queue_pair() const noexcept {
    return fields_.source_queue_pair;
  }
  [[nodiscard]] std::uint16_t pkey_index() const noexcept { return fields_.pkey_index; }
  /// The immediate data, in host byte order.
  [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept {
    if (!has(flags(), completion_flags::with_immediate)) return std::nullopt;
    return ntohl(fields_.immediate);
  }

 private:
  detail::completion_fields fields_{.opcode_and_status = detail::pack(adverb::opcode::recv)};
  std::uint64_t id_ = 0;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::opcode> : adverb::detail::text_formatter {};

template <>
struct fmt::formatter<adverb::completion_status> : adverb::detail::text_formatter {};

#pragma GCC diagnostic pop
