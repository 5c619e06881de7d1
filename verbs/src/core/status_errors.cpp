#include "status_errors.hpp"

#include <adverb/verbs/detail/opcodes.hpp>

#include <utility>

namespace adverb::detail {

error because(errc code, std::string_view cause, std::string_view remedy) noexcept {
  return error{code}.with_cause(cause).with_remedy(remedy);
}

error explain(completion_status status, opcode kind) {
  switch (status) {
    case completion_status::flushed: return errc::disconnected;
    case completion_status::local_length_error:
      return because(errc::length_mismatch, kind == opcode::recv
                                                ? "the message is longer than the receive buffer"
                                                : "the device refused the request's length");
    case completion_status::local_protection_error:
    case completion_status::local_access_error:
      return because(errc::local_access, "a local key does not cover the memory that it names");
    case completion_status::remote_access_error:
      return because(errc::remote_access, "the key does not allow this at that address",
                     "check that the peer's region is still there, and its access flags");
    case completion_status::remote_invalid_request:
      return because(errc::remote_failure, needs_receive(kind)
                                               ? "the message is longer than the peer's receive"
                                               : "the peer found the request invalid");
    case completion_status::remote_operation_error:
    case completion_status::remote_aborted: return because(errc::remote_failure, to_string(status));
    case completion_status::retries_exceeded:
    case completion_status::response_timeout:
      return because(errc::disconnected, "the peer stopped answering");
    case completion_status::receiver_not_ready_retries_exceeded:
      return because(errc::receiver_not_ready, "the peer had no receive posted",
                     "have it post receives first, or raise its rnr_retry");
    default: return because(errc::device_failure, to_string(status));
  }
}

literal phrase_for(opcode kind) noexcept {
  switch (kind) {
    case opcode::write:
    case opcode::write_with_immediate: return "write to";
    case opcode::send:
    case opcode::send_with_invalidate:
    case opcode::send_with_immediate: return "send to";
    case opcode::read: return "read from";
    case opcode::compare_swap: return "compare and swap at";
    case opcode::fetch_add: return "fetch and add at";
    case opcode::recv:
    case opcode::recv_of_write: break;
  }
  return "receive from";
}

}  // namespace adverb::detail
