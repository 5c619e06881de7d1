#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

/// Serves Redis clients on the store's cores, until it is stopped. Beyond a little of their own,
/// they share `budget_bytes` for their requests and replies.
adverb::task<void> serve_resp(adverb::socket_listener listener, store& data,
                              std::size_t budget_bytes = std::size_t{256} << 20U);

}  // namespace kv
