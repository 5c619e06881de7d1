#pragma once

#include <adverb/net/address.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>

#include <vector>

namespace adverb::detail {

/// The IP addresses of `where`, best first, and at least one. A name is looked up on the pool for
/// blocking work, and a stop request does not wait for the answer.
task<result<std::vector<socket_address>>> resolve(const address& where);

}  // namespace adverb::detail
