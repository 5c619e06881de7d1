#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <chrono>
#include <span>

namespace adverb {

/// Options for the rails of a `transfer_engine` or a `transfer_peer`. A rail is one path between
/// the two: a queue pair for the pages, and a channel for control requests. The options are copied
/// during the call that takes them.
struct rail_options {
  /// Options for each rail's connections, such as the secret, the transports and the devices.
  /// adverb overrides `max_message_bytes`, `buffer_bytes` and `connection.domain`. It also raises
  /// `send_depth`, `outgoing_reads` and `incoming_reads` if they have their defaults.
  channel_options channel;
  /// For a `transfer_peer`: up to 16 local addresses to connect from, each of which gets at least
  /// one rail. If the list is empty, the source is `channel.connection.source` if that is set, and
  /// otherwise the routing table's choice.
  std::span<const socket_address> sources = {};
  /// For a `transfer_peer`: a rail counts as failed once it has had work but made no progress for
  /// this long. While a cancelled transfer is waiting for the rail, the limit is an eighth of this.
  saturating_duration stall_limit = std::chrono::seconds{2};
  /// How long a transfer waits for a working rail before it fails. A request to the engine waits
  /// this long for its reply, plus `stall_limit` for each rail beyond the first. An engine waits
  /// this long for a peer that has lost all of its rails, and then fails that peer's WRITEs.
  saturating_duration give_up_after = std::chrono::seconds{10};
};

}  // namespace adverb
