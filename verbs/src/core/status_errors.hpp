#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <string_view>

namespace adverb::detail {

error because(errc code, std::string_view cause, std::string_view remedy = {}) noexcept;

/// The error for a failed CQE. It names no operation or peer yet.
error explain(completion_status status, opcode kind);

/// The operation as it reads before the peer's address: "read from".
literal phrase_for(opcode kind) noexcept;

}  // namespace adverb::detail
