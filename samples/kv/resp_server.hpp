#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

/// Serves Redis clients on the store's cores, until it is stopped.
adverb::task<void> serve_resp(adverb::socket_listener listener, store& data);

}  // namespace kv
