#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/verbs/transport.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace adverb {

class protection_domain;
class shared_receive_queue;

/// The value of `rnr_retry` that means "retry forever".
inline constexpr std::uint8_t rnr_retry_forever = 7;

/// Options for setting up a connection. Set-up fails with `invalid_argument` if a value is out of
/// range, and with `too_large` if a queue depth exceeds the device's maximum. Other limits are
/// reduced to what the device supports: see `queue_pair::limits()`.
struct queue_pair_options {
  /// The connection's protection domain. If this is null, the connection gets its own domain, so
  /// its peer can't use rkeys that were meant for other peers. The pointer is read only during the
  /// call that takes these options.
  const protection_domain* domain = nullptr;
  /// A shared receive queue (SRQ) to use instead of the connection's own receive queue. If `domain`
  /// is null, the SRQ's domain is used. The pointer is read only during the call that takes these
  /// options. On a server, pass the SRQ to `connection_request::prepare` rather than to `listen`,
  /// because an SRQ serves one device and peers may arrive on any device.
  const shared_receive_queue* receive_queue = nullptr;
  /// The local address to connect from.
  std::optional<socket_address> source;
  /// The time limit for setting up the connection.
  saturating_duration timeout = std::chrono::seconds{10};
  /// How long a cancelled operation may wait while the send queue makes no progress. After this
  /// time, adverb ends the connection so that the device releases the operation's buffers.
  saturating_duration grace_period = std::chrono::seconds{1};

  /// The number of work requests that each queue holds, at least 1. Further operations wait for a
  /// free slot.
  std::uint32_t send_depth = 128;
  std::uint32_t receive_depth = 128;
  /// The maximum number of SGEs in a work request, from 1 to 16.
  std::uint32_t max_elements = 4;
  /// Payloads up to this size are sent inline: they are copied into the work request, which saves
  /// the device a DMA read.
  std::uint32_t max_inline_bytes = 96;
  /// The maximum size of each work request of a bulk READ or WRITE, at least 1.
  std::uint32_t bulk_piece_bytes = 1U << 20U;

  /// The number of READs and atomics that may be in flight in each direction, at least 1.
  std::uint8_t outgoing_reads = 16;
  std::uint8_t incoming_reads = 16;

  /// How many times the peer retries a message that arrives when this end has no receive posted
  /// (RNR). With a value from 0 to 6, the retries are 655 ms apart. `rnr_retry_forever` retries
  /// without limit, at short intervals. On iWARP the effective value is always 0.
  std::uint8_t rnr_retry = rnr_retry_forever;
  /// How many times an unacknowledged packet is retransmitted on InfiniBand and RoCE, from 0 to 6.
  /// Each retransmission follows a wait of `ack_timeout`, which is rounded up to 4.096 microseconds
  /// times a power of two.
  std::uint8_t retry = 6;
  saturating_duration ack_timeout = std::chrono::milliseconds{250};

  // Each of the following options that is left empty is read from the environment variable named in
  // its comment. The strings are read only during the call that takes these options.

  /// ADVERB_TYPE_OF_SERVICE: the IP type-of-service byte, which is RoCE's traffic class.
  std::optional<std::uint8_t> type_of_service;
  /// ADVERB_TRANSPORTS: the transports that may be used. `{transport::rdma}` requires RDMA.
  transport_set transports = {};
  /// ADVERB_DEVICES: the RDMA devices and ports that may be used, as in "mlx5_0:1,mlx5_1".
  std::string_view devices = {};
  /// ADVERB_GID: the GIDs that may be used: an index, an IP address or a subnet like "10.1.0.0/16".
  /// rdma_cm ignores a GID index, `service_level` and `pkey`, and derives all three from the IP
  /// address. If the GID that rdma_cm picks is outside the given address or subnet, adverb does not
  /// use rdma_cm.
  std::string_view gid = {};
  /// ADVERB_SERVICE_LEVEL: the service level, from 0 to 15.
  std::optional<std::uint8_t> service_level = {};
  /// ADVERB_PKEY: the InfiniBand partition key. The default is the first entry in each port's P_Key
  /// table.
  std::optional<std::uint16_t> pkey = {};
};

/// The actual limits of a queue pair, which may differ from the requested options.
struct queue_pair_limits {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;  ///< 0 with a shared receive queue.
  std::uint32_t max_elements = 0;
  std::uint32_t max_read_elements = 0;
  std::uint32_t max_inline_bytes = 0;
  std::uint32_t max_message_bytes = 0;
};

}  // namespace adverb
