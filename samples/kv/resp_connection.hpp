#pragma once

#include <adverb/adverb.hpp>

#include "kv/resp_budget.hpp"
#include "kv/store.hpp"

namespace kv {

/// Answers one Redis client on the calling core, until the client disconnects or is dropped. The
/// caller must then return the client's borrowed memory to `budget`. Throws `std::bad_alloc`.
adverb::task<void> answer_resp_client(resp_client& client, store& data, resp_budget& budget,
                                      const std::optional<adverb::shared_secret>& secret);

}  // namespace kv
