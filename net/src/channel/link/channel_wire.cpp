#include "channel_wire.hpp"

#include <adverb/verbs/internal/wire_features.hpp>
#include <adverb/verbs/internal/wire_version.hpp>

#include <algorithm>
#include <bit>
#include <string_view>

#include "transport/packet_link.hpp"

namespace adverb::detail {
namespace {

constexpr std::array channel_magic{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}, std::byte{'c'}};
constexpr std::uint8_t channel_version = 1;

constexpr std::uint32_t smallest_packet = 512;
constexpr std::chrono::milliseconds shortest_liveness_limit{10};
/// A greeting without `lane` may end before the lane's size.
constexpr std::size_t shortest_greeting = 24;

/// Those that can be turned off, in the order of their bits.
constexpr std::array<std::string_view, 4> channel_feature_names{"elastic", "interleaving", "lane",
                                                                "progress"};

/// The size of the packets of a channel that is not elastic.
std::uint32_t fixed_packet_bytes(std::uint64_t buffer_bytes) noexcept {
  constexpr std::uint64_t cache_line = 64;
  constexpr std::uint64_t page = 4096;
  constexpr std::uint64_t parts = 31;
  // The default is a cap on growth, and far too much to hold all the time.
  if (buffer_bytes == channel_options{}.buffer_bytes) buffer_bytes = 256U << 10U;
  // Registration counts whole pages, and one is left for where atomics and flushes land.
  const std::uint64_t for_packets = (buffer_bytes / page - 1) * page;
  return static_cast<std::uint32_t>(for_packets / parts / cache_line * cache_line);
}

}  // namespace

result<channel_greeting> channel_greeting::from(const channel_options& options) {
  constexpr std::uint64_t kib = 1024;
  const error invalid{errc::invalid_argument};
  if (options.buffer_bytes < 32 * kib || options.buffer_bytes > 256 * kib * kib) {
    return invalid.with_cause("buffer_bytes must be from 32 KiB to 256 MiB");
  }
  if (options.liveness_limit < shortest_liveness_limit ||
      options.liveness_limit > std::chrono::hours{24}) {
    return invalid.with_cause("liveness_limit must be from 10 ms to 24 h");
  }
  if (options.connection.receive_queue != nullptr) {
    return invalid.with_cause("a channel has receives of its own, and takes no shared queue");
  }
  if (options.retry_for < duration::zero()) {
    return invalid.with_cause("retry_for must not be negative");
  }
  channel_greeting own{.packets = data_packets,
                       .packet_bytes = fixed_packet_bytes(options.buffer_bytes),
                       .liveness_limit = std::chrono::duration_cast<decltype(liveness_limit)>(
                           options.liveness_limit),
                       .max_message_bytes = options.max_message_bytes,
                       .lane_bytes = std::min(
                           std::bit_floor(static_cast<std::uint32_t>(options.buffer_bytes * 2 / 5)),
                           lane_provider::largest_lane_bytes)};
  const auto offered = offered_features("ADVERB_CHANNEL_DISABLE", channel_feature_names);
  if (!offered) return offered.error();
  own.features = *offered;
  if (options.secret) own.features |= static_cast<std::uint8_t>(channel_feature::secret);
  return own;
}

std::array<std::byte, channel_greeting::wire_size> channel_greeting::encode() const noexcept {
  std::array<std::byte, wire_size> wire{};
  std::ranges::copy(channel_magic, wire.begin());
  put<4>(wire, channel_version);
  put<5>(wire, features);
  put<6>(wire, packets);
  put<8>(wire, packet_bytes);
  put<12>(wire, liveness_limit.count());
  put<16>(wire, max_message_bytes);
  if (has(channel_feature::lane))
    put<24>(wire, static_cast<std::uint8_t>(std::countr_zero(lane_bytes)));
  return wire;
}

result<channel_greeting> channel_greeting::decode(std::span<const std::byte> private_data) {
  const error violation{errc::protocol_violation};
  if (private_data.size() < shortest_greeting ||
      !std::ranges::equal(private_data.first(channel_magic.size()), channel_magic)) {
    return violation.with_cause("the peer is not a channel");
  }
  const auto wire = private_data.first<shortest_greeting>();
  const result<void> known = check_version("the channel", wire[4], channel_version);
  if (!known) return known.error();
  channel_greeting peer;
  std::uint32_t milliseconds = 0;
  get<5>(wire, peer.features);
  get<6>(wire, peer.packets);
  get<8>(wire, peer.packet_bytes);
  get<12>(wire, milliseconds);
  get<16>(wire, peer.max_message_bytes);
  peer.liveness_limit = decltype(liveness_limit){milliseconds};
  if (private_data.size() > shortest_greeting) {
    peer.lane_bytes = 1U << std::min(std::to_integer<unsigned>(private_data[24]), 31U);
  }
  if (peer.packets == 0 || peer.packet_bytes < smallest_packet ||
      peer.liveness_limit < shortest_liveness_limit ||
      (peer.has(channel_feature::elastic) && peer.packets != data_packets) ||
      (peer.has(channel_feature::lane) && peer.lane_bytes < lane_provider::smallest_lane_bytes)) {
    return violation.with_cause("the peer's greeting is malformed");
  }
  return peer;
}

}  // namespace adverb::detail
