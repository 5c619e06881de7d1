#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/net/connection_request.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include "channel_state.hpp"

namespace adverb::detail {

/// The queue pair that a channel with these options needs.
queue_pair_setup setup_for_channel(const channel_options& options);

/// Answers a request. Its queue pair is made with `own_setup`, or if that is null as its listener's
/// are. Either must come from `setup_for_channel(options)`.
task<result<counted_ptr<channel_state>>> accept_channel(
    connection_request request, channel_options options,
    const queue_pair_setup* own_setup = nullptr);
/// Tells the peer that the listener is full.
void reject_channel(connection_request request, const channel_options& options);

}  // namespace adverb::detail
