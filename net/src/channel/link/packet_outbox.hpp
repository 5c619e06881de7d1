#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/buffer_pool.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "channel_wire.hpp"
#include "credit_ledger.hpp"

namespace adverb::detail {

/// Fills packets and sends them: one as soon as it is full, and the last at the end of the turn.
/// A packet is begun only once it has its credit, so what is written here needs nothing more of
/// the peer's program in order to arrive.
class packet_outbox : pinned {
 public:
  /// `on_room` is called when a buffer has become free.
  packet_outbox(const protocol_port& port, credit_ledger& credits, buffer_pool& buffers,
                callback<> on_room) noexcept;

  /// Nothing is sent before this call, or after `shut`.
  void open(std::size_t packet_bytes) noexcept;
  void shut() noexcept;
  [[nodiscard]] bool is_open() const noexcept { return packet_bytes_ > 0; }

  /// The most that `room` can give.
  [[nodiscard]] std::size_t capacity() const noexcept {
    return packet_bytes_ - packet_header::wire_size;
  }

  /// At least `wanted` bytes to write records in, or none if they must wait.
  [[nodiscard]] std::span<std::byte> room(std::size_t wanted) noexcept {
    if (filled_ == 0 || packet_bytes_ - filled_ < wanted) {
      if (!begin_packet()) return {};
    }
    return next().memory.bytes().subspan(filled_, packet_bytes_ - filled_);
  }

  void commit(std::size_t written) noexcept { filled_ += written; }
  /// Sends the packet that is being filled, so that nothing more joins it.
  void seal_with(packet_flag flag) noexcept;

  /// Has the next packet carry `flag`, and sees to it that there is one.
  void signal(packet_flag flag) noexcept;
  void send_heartbeat() noexcept;
  /// Sends a control packet with a short body, if that is possible now.
  [[nodiscard]] bool send_control(packet_flag flag, std::span<const std::byte> body) noexcept;
  /// To be called when credits have changed.
  void reconsider() noexcept;

  /// Whether every flag has been sent, and the device is done with every packet.
  [[nodiscard]] bool idle() const noexcept {
    return header_.flags == 0 &&
           !slots_[(next_ + slots_.size() - 1) % slots_.size()].request->in_flight();
  }

  /// Whether a packet was sent since the last call.
  [[nodiscard]] bool take_activity() noexcept { return std::exchange(active_, false); }

 private:
  struct slot {
    std::optional<pooled_buffer> buffer;
    registered_slice memory;
    std::optional<standing_request<send_entry>> request;
  };

  [[nodiscard]] slot& next() noexcept { return slots_[next_]; }
  [[nodiscard]] bool control_is_due() const noexcept { return urgent_ || credits_.repayment_due(); }
  [[gnu::noinline]] bool begin_packet() noexcept;
  void dispatch() noexcept;
  void flush() noexcept;
  void on_sent() noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  callback<> on_room_;
  std::size_t packet_bytes_ = 0;
  std::size_t filled_ = 0;  ///< 0 unless a packet is being filled.
  std::size_t next_ = 0;
  packet_header header_;
  bool urgent_ = false;
  bool active_ = false;
  deferred flush_{callback<>::to<&packet_outbox::flush>(this)};
  std::array<slot, data_packets> slots_;
};

}  // namespace adverb::detail
