#pragma once

#include <adverb/net/channel_listener.hpp>

namespace adverb::detail {

/// What `channel_listener::serve` does.
task<result<void>> serve_channels(counted_ptr<listener_state> listener, channel_options options,
                                  channel_handler handler, serve_options serving);

}  // namespace adverb::detail
