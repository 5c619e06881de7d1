#pragma once

#include <adverb/adverb.hpp>

#include "kv/resp_budget.hpp"
#include "kv/store.hpp"

namespace kv {

/// Answers one Redis client on the calling core, until it leaves or is dropped. What it has
/// borrowed by then is the caller's to give back. Throws `std::bad_alloc`.
adverb::task<void> answer_resp_client(resp_client& client, store& data, resp_budget& budget,
                                      const std::optional<adverb::shared_secret>& secret);

}  // namespace kv
