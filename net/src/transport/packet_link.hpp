#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

// A channel writes its messages to a link of packets, and reads them from one. A queue pair can be
// made into such a link, and a transport may have a faster one of its own, which is called a lane.

namespace adverb::detail {

enum class traffic_class : bool {
  small,
  bulk,  ///< It leaves part of the link's room to small messages.
};

/// The sending half of a link. A packet goes out once it is full, or at the end of the turn.
class packet_sink : pinned {
 public:
  /// Room in the open packet if that has `wanted` bytes, or else in a new one, which may have less.
  /// It is empty if the writer must wait, and otherwise some of it must be committed.
  [[nodiscard]] std::span<std::byte> reserve(std::size_t wanted,
                                             traffic_class kind = traffic_class::small) noexcept {
    if (static_cast<std::size_t>(end_ - next_) < wanted) open_packet(wanted, kind);
    return {next_, end_};
  }

  void commit(std::size_t written) noexcept { next_ += written; }

  [[nodiscard]] std::span<std::byte> open_room() const noexcept { return {next_, end_}; }

  /// The quick way to begin a packet, while none is open, with a word and up to `short_bytes` after
  /// it. If it says no, `reserve` may still succeed.
  [[nodiscard]] virtual bool try_begin(std::uint32_t word,
                                       std::span<const std::byte> rest) noexcept = 0;
  static constexpr std::size_t short_bytes = 116;

  /// How much the next packet is likely to hold.
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 protected:
  ~packet_sink() = default;

  /// Sends the open packet, if there is one, and points `next_` and `end_` at the next or at null.
  virtual void open_packet(std::size_t wanted, traffic_class kind) noexcept = 0;

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  std::size_t capacity_ = 0;
};

/// Hears of the packets that a link receives.
class packet_consumer {
 public:
  /// Is shown a packet that no other is ahead of. Says whether it has used all of it up, and if not
  /// it must have changed nothing. The link then holds the packet.
  [[nodiscard]] virtual bool try_consume(std::span<const std::byte> packet) noexcept = 0;
  /// The link holds more packets than before.
  virtual void resume() noexcept = 0;

 protected:
  ~packet_consumer() = default;
};

/// The receiving half. The peer is held back while the packets that have arrived are not released.
class packet_source : pinned {
 public:
  [[nodiscard]] bool has_packet() const noexcept { return held_packets_ > 0; }

  /// The oldest packet, which is empty only after a violation. The peer may be able to change it,
  /// so copy a field out before checking it.
  [[nodiscard]] virtual std::span<const std::byte> peek() noexcept = 0;
  virtual void release() noexcept = 0;

  /// Whether it holds so much that the peer may have to wait.
  [[nodiscard]] virtual bool is_crowded() const noexcept = 0;
  [[nodiscard]] virtual std::size_t held_bytes() noexcept = 0;

 protected:
  ~packet_source() = default;

  std::uint32_t held_packets_ = 0;
};

/// A link beside a queue pair, for a channel's records alone. What has arrived can still be read
/// once the connection has ended.
class packet_lane : public packet_sink, public packet_source {
 public:
  struct handlers {
    packet_consumer& consumer;
    callback<> on_room;
    callback<const char*> on_violation;
  };

  virtual ~packet_lane() = default;

  /// Sends the open packet. The peer then has it before anything that the queue pair sends later.
  virtual void flush() noexcept = 0;
  /// Takes in the packets that have arrived, without waiting for the reactor's next look.
  virtual void catch_up() noexcept = 0;

  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
};

/// A `byte_link` that can have a lane derives from this too.
class lane_provider {
 public:
  /// The limits of a lane's size in each direction, which is a power of two.
  static constexpr std::uint32_t smallest_lane_bytes = 8U << 10U;
  static constexpr std::uint32_t largest_lane_bytes = 512U << 10U;

  /// Not if the listener is of a release without lanes.
  [[nodiscard]] virtual bool has_lane() const noexcept = 0;
  /// Once, if it has one. The peer must use the same size.
  virtual std::unique_ptr<packet_lane> open_lane(std::uint32_t bytes,
                                                 const packet_lane::handlers& handlers) = 0;

 protected:
  ~lane_provider() = default;
};

}  // namespace adverb::detail
