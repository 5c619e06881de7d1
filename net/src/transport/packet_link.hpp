#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

// The interfaces of a packet link, to which a channel writes its records and from which it reads
// them. `packet_outbox` and `packet_inbox` implement a link on any QP. A transport may also provide
// a faster link of its own, which is called a lane.

namespace adverb::detail {

enum class traffic_class : bool {
  small,
  bulk,  ///< Can't use all of the link's space: part is reserved for small messages.
};

/// The sending half of a link. The "open" packet is the one that is being filled. It is sent when
/// it is full, or at the end of the reactor iteration.
class packet_sink : pinned {
 public:
  /// Returns the free space of the open packet if that is at least `wanted` bytes. Otherwise opens
  /// a new packet and returns its space, which may be less than `wanted`. An empty span means that
  /// the writer must wait. If the span is not empty, the caller must `commit` some of it.
  [[nodiscard]] std::span<std::byte> reserve(std::size_t wanted,
                                             traffic_class kind = traffic_class::small) noexcept {
    if (static_cast<std::size_t>(end_ - next_) < wanted) open_packet(wanted, kind);
    return {next_, end_};
  }

  void commit(std::size_t written) noexcept { next_ += written; }

  [[nodiscard]] std::span<std::byte> open_room() const noexcept { return {next_, end_}; }

  /// The fast path for opening a packet when none is open. Writes `word`, followed by `rest`, which
  /// may have up to `short_bytes`. If it returns false, `reserve` may still succeed.
  [[nodiscard]] virtual bool try_begin(std::uint32_t word,
                                       std::span<const std::byte> rest) noexcept = 0;
  static constexpr std::size_t short_bytes = 116;

  /// How many bytes the next packet is likely to hold.
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 protected:
  ~packet_sink() = default;

  /// Sends the open packet, if there is one. Then points `next_` and `end_` at a new packet's
  /// space, or sets them to null if no packet can be opened now.
  virtual void open_packet(std::size_t wanted, traffic_class kind) noexcept = 0;

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  std::size_t capacity_ = 0;
};

/// Is notified of the packets that a link receives.
class packet_consumer {
 public:
  /// Called for a new packet when the link holds no earlier one. Returns true if it has consumed
  /// the whole packet. Otherwise it must have changed nothing, and the link holds the packet.
  [[nodiscard]] virtual bool try_consume(std::span<const std::byte> packet) noexcept = 0;
  /// Called when the link holds new packets.
  virtual void resume() noexcept = 0;

 protected:
  ~packet_consumer() = default;
};

/// The receiving half of a link. Packets that are not released apply backpressure to the peer.
class packet_source : pinned {
 public:
  [[nodiscard]] bool has_packet() const noexcept { return held_packets_ > 0; }

  /// Returns the oldest packet, which is empty only after a protocol violation. The peer may be
  /// able to modify the packet concurrently, so copy a field out before checking it.
  [[nodiscard]] virtual std::span<const std::byte> peek() noexcept = 0;
  virtual void release() noexcept = 0;

  /// Whether the link holds so many packets that the peer may have to wait.
  [[nodiscard]] virtual bool is_crowded() const noexcept = 0;
  [[nodiscard]] virtual std::size_t held_bytes() noexcept = 0;

 protected:
  ~packet_source() = default;

  std::uint32_t held_packets_ = 0;
};

/// A link that exists beside the QP, and carries only a channel's records. Packets that have
/// arrived can still be read after the connection has ended.
class packet_lane : public packet_sink, public packet_source {
 public:
  struct handlers {
    packet_consumer& consumer;
    callback<> on_room;
    callback<const char*> on_violation;
  };

  virtual ~packet_lane() = default;

  /// Sends the open packet. The packet reaches the peer before anything that is sent on the QP
  /// later.
  virtual void flush() noexcept = 0;
  /// Receives the packets that have arrived, without waiting for the reactor's next poll.
  virtual void catch_up() noexcept = 0;

  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
};

/// A second base class for a `byte_link` that can provide a lane.
class lane_provider {
 public:
  /// The limits of a lane's size in each direction, which is a power of two.
  static constexpr std::uint32_t smallest_lane_bytes = 8U << 10U;
  static constexpr std::uint32_t largest_lane_bytes = 512U << 10U;

  /// False if the listener runs a release of adverb that has no lanes.
  [[nodiscard]] virtual bool has_lane() const noexcept = 0;
  /// Call this at most once, and only if `has_lane()`. The peer must use the same size.
  virtual std::unique_ptr<packet_lane> open_lane(std::uint32_t bytes,
                                                 const packet_lane::handlers& handlers) = 0;

 protected:
  ~lane_provider() = default;
};

}  // namespace adverb::detail
