#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/work_completion.hpp>

// The words for a request's failure. These errors name no operation or peer yet.

namespace adverb::detail {

error explain(refusal why_not, const request_rules& rules);
error explain(completion_status status, opcode kind);

/// The operation as it reads before the peer's address: "read from".
literal phrase_for(opcode kind) noexcept;

}  // namespace adverb::detail
