#pragma once

#include <adverb/net/shared_secret.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <chrono>
#include <cstdint>
#include <optional>

namespace adverb {

/// How a channel is set up. The two ends need agree only on `secret`. A value outside its range is
/// `invalid_argument`.
struct channel_options {
  /// The longest message. Both ends keep to the lower of their two limits.
  std::uint64_t max_message_bytes = std::uint64_t{1} << 30U;
  /// The most memory that the connection registers, from 32 KiB to 256 MiB. It starts with 28 KiB,
  /// grows under load, and shrinks again when quiet. While the program does not receive, the
  /// channel takes in two fifths of a value that you set, or 100 KiB with the default.
  std::uint64_t buffer_bytes = std::uint64_t{33} << 20U;
  /// How long the peer's reactor may be silent before the channel fails, from 10 ms to 24 h.
  /// Heartbeats keep an idle channel alive. Below 100 ms, it takes effect only as far as the peer's
  /// limit is as low.
  saturating_duration liveness_limit = std::chrono::seconds{10};
  /// How long `connect` goes on trying while the listener is absent, unreachable, silent or full,
  /// or a limit is reached. The pause between tries doubles from 10 ms to 1 s. With 0 it tries
  /// once. Otherwise it is the deadline for all tries, and one gets at most half of the time that
  /// is left, or the last second.
  saturating_duration retry_for = duration::zero();
  /// The domain, the source address, the time for one handshake and the rest. The channel chooses
  /// `receive_depth` and `rnr_retry` itself. While `retry` and `ack_timeout` have their defaults,
  /// it chooses those too, so as to ride out most of `liveness_limit`. On InfiniBand and RoCE the
  /// default `grace_period` then becomes three of those timeouts.
  queue_pair_options connection;
  /// If either end has one, both must prove that they have the same before the channel is made.
  /// Otherwise `connect` fails as `permission_denied`. It does not encrypt or sign what follows.
  std::optional<shared_secret> secret;
};

}  // namespace adverb
