#pragma once

#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_states.hpp>

#include <memory>

#include "setup_wire.hpp"

// The ends of an RDMA connection that is set up over the TCP connection of its greeting.

namespace adverb::detail {

/// `remote_port` is a place in the listener's transport list.
std::unique_ptr<endpoint> make_direct_client(link_ends ends, manual_end own,
                                             std::uint8_t remote_port);
/// `ends.link` must be stopped. It is taken only if this succeeds.
std::unique_ptr<endpoint> make_direct_server(link_ends&& ends, manual_end own,
                                             const setup_message& request);

}  // namespace adverb::detail
