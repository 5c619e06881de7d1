#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/packet_link.hpp"

// The shared memory of a channel's lane. docs/wire-format.md has the bytes.

namespace adverb::detail::shm {

inline constexpr std::uint32_t lane_slots = 256;
inline constexpr std::size_t slot_payload_bytes = 120;

/// A packet's first word. It is stored last, and shares a cache line with the payload. So a small
/// packet crosses to the reader's core together with the news of it.
struct alignas(8) slot_header {
  /// The top bit keeps a page of zeros from looking ready.
  static constexpr std::uint32_t mark_of(std::uint32_t packet_number) noexcept {
    return packet_number | (1U << 31U);
  }

  std::uint32_t mark;
  std::uint16_t length;
  /// In cache lines: where the packet is in the data area, or `in_slot`.
  std::uint16_t place;

  static constexpr std::uint16_t in_slot = 0xffff;
};

struct alignas(128) lane_slot {
  void publish(std::uint32_t packet_number, std::size_t length, std::uint16_t place) noexcept {
    header.store({slot_header::mark_of(packet_number), static_cast<std::uint16_t>(length), place},
                 std::memory_order_release);
  }

  std::atomic<slot_header> header;
  std::array<std::byte, slot_payload_bytes> payload;
};

/// One direction.
struct lane_half {
  alignas(4096) std::array<lane_slot, lane_slots> slots;
  std::array<std::byte, lane_provider::largest_lane_bytes> data;
};

/// Half 0 goes to the end that listens, and half 1 comes from it.
struct lane_layout {
  struct alignas(128) counter {
    std::atomic<std::uint32_t> packets;
  };

  std::array<counter, 2> released;
  std::array<lane_half, 2> halves;
};

static_assert(sizeof(lane_slot) == 128 && sizeof(lane_layout) == 1'118'208);
static_assert(std::atomic<slot_header>::is_always_lock_free);

}  // namespace adverb::detail::shm
