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

/// The value of `rnr_retry` that never gives up.
inline constexpr std::uint8_t rnr_retry_forever = 7;

/// How a connection is set up. A value outside its range is `invalid_argument`, and a queue deeper
/// than the device's is `too_large`. Other limits are lowered to the device's: see
/// `queue_pair::limits()`.
struct queue_pair_options {
  /// Null gives the connection a domain of its own, so that its peer can use no other peer's keys.
  /// The pointer is read during the call that is given these options, and not kept.
  const protection_domain* domain = nullptr;
  /// Takes the connection's messages, in place of its own receives, and supplies the domain if none
  /// is given. The pointer is not kept either. A listener's peers may come to any device, so give
  /// it to `connection_request::prepare`, not to `listen`.
  const shared_receive_queue* receive_queue = nullptr;
  /// The local address to connect from.
  std::optional<socket_address> source;
  /// The longest that setting up may take.
  saturating_duration timeout = std::chrono::seconds{10};
  /// How long a stopped operation may wait on a send queue that makes no progress, before the
  /// connection is ended to get its buffers back.
  saturating_duration grace_period = std::chrono::seconds{1};

  /// How many work requests the device holds at once, at least 1. Further ones wait their turn.
  std::uint32_t send_depth = 128;
  std::uint32_t receive_depth = 128;
  /// The longest scatter/gather list, from 1 to 16.
  std::uint32_t max_elements = 4;
  /// Payloads up to this size are copied into the request, which saves the device a fetch.
  std::uint32_t max_inline_bytes = 96;
  /// Bulk transfers go in pieces of this size, at least 1.
  std::uint32_t bulk_piece_bytes = 1U << 20U;

  /// How many READs and atomics may be under way in each direction, at least 1.
  std::uint8_t outgoing_reads = 16;
  std::uint8_t incoming_reads = 16;

  /// How often a message of the peer's that finds no receive here is retried, 655 ms apart, from
  /// 0 to 6; or `rnr_retry_forever`, which retries at short intervals. On iWARP it is always 0.
  std::uint8_t rnr_retry = rnr_retry_forever;
  /// On InfiniBand and RoCE: how often a packet is sent again, from 0 to 6, each time after
  /// `ack_timeout`. That is rounded up to 4.096 microseconds times a power of two.
  std::uint8_t retry = 6;
  saturating_duration ack_timeout = std::chrono::milliseconds{250};

  // Each of the rest that is left empty is taken from the environment variable that it names. The
  // text is read during the call that is given these options, and not kept.

  /// ADVERB_TYPE_OF_SERVICE: the IP type-of-service byte, which is RoCE's traffic class.
  std::optional<std::uint8_t> type_of_service;
  /// ADVERB_TRANSPORTS: the transports that may be used. `{transport::rdma}` requires RDMA.
  transport_set transports = {};
  /// ADVERB_DEVICES: the RDMA devices and ports that may be used, as in "mlx5_0:1,mlx5_1".
  std::string_view devices = {};
  /// ADVERB_GID: the GIDs that may be used: an index, an IP address or a subnet like "10.1.0.0/16".
  /// rdma_cm chooses this and the next two from the IP address. It is not used if its choice lies
  /// outside the given address or subnet.
  std::string_view gid = {};
  /// ADVERB_SERVICE_LEVEL: from 0 to 15.
  std::optional<std::uint8_t> service_level = {};
  /// ADVERB_PKEY: the InfiniBand partition, in place of the first in each port's table.
  std::optional<std::uint16_t> pkey = {};
};

/// What a queue pair was granted.
struct queue_pair_limits {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;  ///< 0 with a shared receive queue.
  std::uint32_t max_elements = 0;
  std::uint32_t max_read_elements = 0;
  std::uint32_t max_inline_bytes = 0;
  std::uint32_t max_message_bytes = 0;
};

}  // namespace adverb
