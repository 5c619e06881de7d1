#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>

#include "connection_status.hpp"
#include "core/status_errors.hpp"

namespace adverb::detail {

// These errors name no operation or peer yet.

error explain(post_error why_not, const request_rules& rules);
error explain(const queue_pair_base::failed_request& failed, std::uint32_t queue_pair_number,
              const request_rules& rules, const connection_status& connection);

}  // namespace adverb::detail
