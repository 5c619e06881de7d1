#include <adverb/verbs/work_completion.hpp>

namespace adverb {

std::string_view to_string(opcode operation) noexcept {
  switch (operation) {
    case opcode::write: return "write";
    case opcode::write_with_immediate: return "write_with_immediate";
    case opcode::send: return "send";
    case opcode::send_with_immediate: return "send_with_immediate";
    case opcode::send_with_invalidate: return "send_with_invalidate";
    case opcode::read: return "read";
    case opcode::compare_swap: return "compare_swap";
    case opcode::fetch_add: return "fetch_add";
    case opcode::recv: return "recv";
    case opcode::recv_of_write: return "recv_of_write";
  }
  return "unknown";
}

std::string_view to_string(completion_status status) noexcept {
  return ibv_wc_status_str(static_cast<ibv_wc_status>(status));
}

}  // namespace adverb
