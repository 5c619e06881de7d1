#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/verbs/detail/layout.hpp>

#include "core/status_errors.hpp"

namespace adverb::detail {

/// The error for a request that was not posted. It names no operation or peer yet.
error explain(refusal why_not, const request_rules& rules);

}  // namespace adverb::detail
