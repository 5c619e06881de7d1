#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cstddef>
#include <span>
#include <string_view>

namespace adverb {

/// Connects to the `address` in `to`, within `options.timeout`. The arguments are copied at once.
/// If the first use of a device takes longer than that, to register `options.domain`'s memory with
/// it, it waits and then has the timeout again.
///
/// Over `rdma://` no byte of adverb's own goes on the wire, so the peer can be any rdma_cm program.
/// On iWARP the side that connects must send the first message.
/// Errors: invalid_address, name_not_found, no_device, no_route, unreachable, refused, rejected,
/// timed_out, cancelled; invalid_argument and too_large for the options and the private data.
task<result<queue_pair>> connect(std::string_view to, const queue_pair_options& options = {},
                                 std::span<const std::byte> private_data = {});

/// The first half of `connect`: finds the way to the peer, and gives the unconnected queue pair.
/// Post receives on it, then await its `establish`. Each half has `options.timeout` to itself. If
/// `establish` fails, an address without a scheme gets no try on another transport.
task<result<queue_pair>> prepare_connection(std::string_view to,
                                            const queue_pair_options& options = {});

}  // namespace adverb
