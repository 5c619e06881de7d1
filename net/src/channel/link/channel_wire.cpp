#include "channel_wire.hpp"

#include <adverb/verbs/internal/wire_version.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

constexpr std::array channel_magic{std::byte{'a'}, std::byte{'d'}, std::byte{'v'}, std::byte{'c'}};
constexpr std::uint8_t channel_version = 1;

constexpr std::uint32_t smallest_packet = 512;
constexpr std::chrono::milliseconds shortest_liveness_limit{10};

}  // namespace

result<channel_greeting> channel_greeting::from(const channel_options& options) {
  constexpr std::uint64_t kib = 1024;
  constexpr std::uint64_t cache_line = 64;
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
  // Registration counts whole pages, and one is left for where atomics and flushes land.
  const std::uint64_t page = 4 * kib;
  const std::uint64_t for_packets = (options.buffer_bytes / page - 1) * page;
  return channel_greeting{
      data_packets,
      static_cast<std::uint32_t>(for_packets / packet_buffers / cache_line * cache_line),
      std::chrono::duration_cast<decltype(liveness_limit)>(options.liveness_limit),
      options.max_message_bytes};
}

std::array<std::byte, channel_greeting::wire_size> channel_greeting::encode() const noexcept {
  std::array<std::byte, wire_size> wire{};
  std::ranges::copy(channel_magic, wire.begin());
  put<4>(wire, channel_version);
  put<6>(wire, packets);
  put<8>(wire, packet_bytes);
  put<12>(wire, liveness_limit.count());
  put<16>(wire, max_message_bytes);
  return wire;
}

result<channel_greeting> channel_greeting::decode(std::span<const std::byte> private_data) {
  const error violation{errc::protocol_violation};
  if (private_data.size() < wire_size ||
      !std::ranges::equal(private_data.first(channel_magic.size()), channel_magic)) {
    return violation.with_cause("the peer is not a channel");
  }
  const auto wire = private_data.first<wire_size>();
  const result<void> known = check_version("the channel", wire[4], channel_version);
  if (!known) return known.error();
  channel_greeting peer;
  std::uint32_t milliseconds = 0;
  get<6>(wire, peer.packets);
  get<8>(wire, peer.packet_bytes);
  get<12>(wire, milliseconds);
  get<16>(wire, peer.max_message_bytes);
  peer.liveness_limit = decltype(liveness_limit){milliseconds};
  if (peer.packets == 0 || peer.packet_bytes < smallest_packet ||
      peer.liveness_limit < shortest_liveness_limit) {
    return violation.with_cause("the peer's greeting is malformed");
  }
  return peer;
}

}  // namespace adverb::detail
