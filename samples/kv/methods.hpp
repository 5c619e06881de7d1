#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

/// Returns an RPC server with the methods "layout", "get", "set" and "del". `data` must outlive it.
adverb::rpc_server methods_of(store& data);

}  // namespace kv
