#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include <optional>

#include "routes.hpp"
#include "transfer/protocol/rail_settings.hpp"
#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {

/// What a rail is made of. A channel that closes in order tells the owner that the initiator has
/// left for good, so destroying this aborts it.
struct rail_connections {
  rail_connections() = default;
  rail_connections(rail_connections&& other) noexcept;
  ~rail_connections();

  std::optional<channel> link;
  std::optional<queue_pair> connection;
  welcome greeting;
  duration round_trip{};
};

/// Connects the channel, and exchanges the hello and the welcome. It uses the transport `only`, if
/// that is given.
task<result<void>> greet_owner(rail_connections& ends, const route& way, channel_options options,
                               std::optional<transport> only, random_id initiator);
/// Connects the queue pair on the channel's transport, and waits until the owner has it.
task<result<void>> attach_queue_pair(rail_connections& ends, const route& way,
                                     queue_pair_options options);

}  // namespace adverb::detail::transfers
