#pragma once

#include <adverb/adverb.hpp>

#include "kv/store.hpp"

namespace kv {

/// The methods "layout", "get", "set" and "del" on `data`, which must outlive the server.
adverb::rpc_server methods_of(store& data);

}  // namespace kv
