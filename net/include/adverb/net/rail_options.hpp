#pragma once

#include <adverb/net/channel_options.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/socket_address.hpp>

#include <chrono>
#include <span>

namespace adverb {

/// How a `transfer_engine` and a `transfer_peer` set up their rails. A rail is one path between
/// them: a queue pair for the pages, and a channel for requests. The options are copied at once.
struct rail_options {
  /// The secret, the transports, the devices and the rest. The engine chooses `max_message_bytes`,
  /// `buffer_bytes` and `connection.domain` itself. While `send_depth`, `outgoing_reads` and
  /// `incoming_reads` have their defaults, it raises those too.
  channel_options channel;
  /// For a peer: up to 16 local addresses to connect from. Each gets at least one rail. If there
  /// are none, it is `channel.connection.source`, or the routing table's choice.
  std::span<const socket_address> sources = {};
  /// For a peer: a rail that has work and makes no progress for this long has failed. While a
  /// cancelled transfer waits for it, the limit is an eighth of this.
  saturating_duration stall_limit = std::chrono::seconds{2};
  /// How long a transfer waits for a rail before it fails. For an answer it waits as long, and
  /// `stall_limit` more for each rail beyond the first. Also how long an engine waits for a peer
  /// that has lost all of its rails, before it fails that peer's WRITEs.
  saturating_duration give_up_after = std::chrono::seconds{10};
};

}  // namespace adverb
