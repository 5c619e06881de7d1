#pragma once

#include <adverb/net/shared_secret.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <chrono>
#include <cstdint>
#include <optional>

namespace adverb {

/// Options for a channel. Only `secret` has to be the same at both ends. A value outside its range
/// fails with `invalid_argument`.
struct channel_options {
  /// The size limit for a message. Both ends use the lower of their two limits.
  std::uint64_t max_message_bytes = std::uint64_t{1} << 30U;
  /// The most memory that the channel registers for its packet buffers, from 32 KiB to 256 MiB. The
  /// buffers start at 28 KiB, grow under load, and shrink again when the channel is idle. While the
  /// program is not receiving, the channel buffers incoming messages up to two fifths of this
  /// value, or up to 100 KiB if the value is the default.
  std::uint64_t buffer_bytes = std::uint64_t{33} << 20U;
  /// How long the peer's reactor may send nothing before the channel fails, from 10 ms to 24 h.
  /// Heartbeats keep an idle channel alive. A limit below 100 ms applies only if the peer's limit
  /// is at least as low. Otherwise it is raised to the lower of 100 ms and the peer's limit.
  saturating_duration liveness_limit = std::chrono::seconds{10};
  /// How long `connect` keeps retrying while the listener is absent, unreachable, unresponsive or
  /// full, or while either end is out of resources. With 0, `connect` makes one attempt. Any other
  /// value is the time limit for all attempts together. One attempt gets at most half of the
  /// remaining time, or up to 1 s of it if that is more. The pause between attempts doubles from
  /// 10 ms to 1 s.
  saturating_duration retry_for = duration::zero();
  /// Options for the channel's QP, such as the domain, the source address and the handshake
  /// timeout. The channel overrides `receive_depth` and `rnr_retry`. If `retry` and `ack_timeout`
  /// both have their defaults, it sets those too, so that the QP survives an outage that lasts most
  /// of `liveness_limit`. On InfiniBand and RoCE, a `grace_period` that has its default is then
  /// raised to three times that `ack_timeout`.
  queue_pair_options connection;
  /// If either end has a secret, each end must prove that it has the same one, or `connect` fails
  /// with `permission_denied`. Traffic after the handshake is neither encrypted nor signed.
  std::optional<shared_secret> secret;
};

}  // namespace adverb
