#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/verbs/flags.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace adverb {

enum class opcode : std::uint8_t {
  write = IBV_WR_RDMA_WRITE,
  write_with_immediate = IBV_WR_RDMA_WRITE_WITH_IMM,
  send = IBV_WR_SEND,
  send_with_immediate = IBV_WR_SEND_WITH_IMM,
  read = IBV_WR_RDMA_READ,
  compare_swap = IBV_WR_ATOMIC_CMP_AND_SWP,
  fetch_add = IBV_WR_ATOMIC_FETCH_AND_ADD,
  recv = IBV_WC_RECV,
  /// A receive that a peer's `write_with_immediate` used up. Its buffer is untouched.
  recv_of_write = IBV_WC_RECV_RDMA_WITH_IMM,
};

/// Each `ibv_wc_status`, with the same number.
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

struct completion_record {
  std::uint64_t id = 0;
  std::uint32_t byte_length = 0;
  std::uint32_t queue_pair_number = 0;
  std::uint32_t source_queue_pair = 0;
  std::uint32_t vendor_error = 0;
  std::uint32_t immediate = 0;
  std::uint16_t pkey_index = 0;
  completion_status status = completion_status::success;
  adverb::opcode opcode = adverb::opcode::recv;
  completion_flags flags = completion_flags::none;
};

}  // namespace detail

/// How a work request ended. A copyable value.
///
/// The error of a request that failed carries one: `error.attachment<work_completion>()`. Its id,
/// opcode and length are right there too, on every device, because they come from the request.
class work_completion {
 public:
  work_completion() noexcept = default;
  explicit work_completion(const detail::completion_record& record) noexcept : record_(record) {}

  /// What `set_id` gave the work request, or 0.
  [[nodiscard]] std::uint64_t id() const noexcept { return record_.id; }
  [[nodiscard]] completion_status status() const noexcept { return record_.status; }
  [[nodiscard]] adverb::opcode opcode() const noexcept { return record_.opcode; }
  /// Whether it comes from the send queue, as all but receives do.
  [[nodiscard]] bool is_send() const noexcept { return record_.opcode < adverb::opcode::recv; }
  /// The length of the request. For a receive: of what the peer sent or wrote, or 0 on failure.
  [[nodiscard]] std::uint32_t byte_length() const noexcept { return record_.byte_length; }
  [[nodiscard]] std::uint32_t queue_pair_number() const noexcept {
    return record_.queue_pair_number;
  }
  [[nodiscard]] std::uint32_t vendor_error() const noexcept { return record_.vendor_error; }

  /// These four are what the device reported with a receive, and 0 or empty otherwise.
  [[nodiscard]] completion_flags flags() const noexcept { return record_.flags; }
  [[nodiscard]] std::uint32_t source_queue_pair() const noexcept {
    return record_.source_queue_pair;
  }
  [[nodiscard]] std::uint16_t pkey_index() const noexcept { return record_.pkey_index; }
  /// In host byte order.
  [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept {
    if (!has(record_.flags, completion_flags::with_immediate)) return std::nullopt;
    return record_.immediate;
  }

 private:
  detail::completion_record record_;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::opcode> : adverb::detail::text_formatter {};

template <>
struct fmt::formatter<adverb::completion_status> : adverb::detail::text_formatter {};
