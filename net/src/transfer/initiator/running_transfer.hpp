#pragma once

#include <adverb/net/transfer_peer.hpp>
#include <adverb/runtime/task.hpp>

#include "checked_plan.hpp"
#include "peer_state.hpp"

namespace adverb::detail::transfers {

[[nodiscard]] constexpr literal operation_of(opcode kind) noexcept {
  return kind == opcode::write ? literal{"write pages to"} : literal{"read pages from"};
}

/// Checks and copies the options at once. The task moves the pages, and has the owner confirm them.
task<result<void>> start_transfer(const counted_ptr<peer_state>& peer,
                                  const result<counted_ptr<checked_plan>>& plan, opcode kind,
                                  const transfer_options& options);

}  // namespace adverb::detail::transfers
