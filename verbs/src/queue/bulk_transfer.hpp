#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>
#include <adverb/verbs/transfer.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <memory>
#include <span>

namespace adverb::detail {

/// An error carries a `transfer_progress`.
result<void> check_transfer(queue_pair_state& connection, opcode kind,
                            std::span<const transfer> parts);

task<result<void>> transfer_in_bulk(counted_ptr<queue_pair_state> connection, opcode kind,
                                    std::span<const transfer> parts);

}  // namespace adverb::detail
