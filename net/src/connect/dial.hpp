#pragma once

#include <adverb/net/address.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <functional>

namespace adverb::detail {

/// Takes an unconnected queue pair as far as its caller wants it, and keeps it on success.
using handshake = std::function<task<result<void>>(queue_pair)>;

/// Finds the way to `peer` and runs `finish` on it, all within the options' timeout. Without a
/// scheme it goes on to the next transport when one fails, unless the listener itself has answered.
task<result<void>> dial(const address& peer, const queue_pair_setup& setup,
                        const handshake& finish);

}  // namespace adverb::detail
