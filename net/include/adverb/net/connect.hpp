#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cstddef>
#include <span>
#include <string_view>

namespace adverb {

/// Connects a queue pair to `to`, which is the text of an `address`, within `options.timeout`. The
/// arguments are copied during the call. The first use of a device registers the memory of
/// `options.domain` with it. If that takes longer than the timeout, `connect` waits for the
/// registration and then starts the timeout again.
///
/// On `rdma://`, adverb adds no bytes of its own to the traffic, so the peer can be any rdma_cm
/// program. On iWARP, the side that connects must send the first message.
/// Errors: invalid_address, name_not_found, no_device, no_route, unreachable, refused, rejected,
/// timed_out, cancelled; invalid_argument or too_large, for bad options or private data.
task<result<queue_pair>> connect(std::string_view to, const queue_pair_options& options = {},
                                 std::span<const std::byte> private_data = {});

/// The first half of `connect`: chooses a transport and a route to the peer, and returns an
/// unconnected queue pair. Post receives on the queue pair, and then await its `establish`. Each of
/// the two steps gets the whole of `options.timeout`. If `establish` fails, no other transport is
/// tried, even for an address without a scheme.
task<result<queue_pair>> prepare_connection(std::string_view to,
                                            const queue_pair_options& options = {});

}  // namespace adverb
