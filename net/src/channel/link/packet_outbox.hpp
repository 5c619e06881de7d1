#pragma once

#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "channel_wire.hpp"
#include "credit_ledger.hpp"
#include "packet_memory.hpp"
#include "packet_sizer.hpp"
#include "transport/packet_link.hpp"

namespace adverb::detail {

/// Sends packets on the queue pair, each as one SEND. A packet is begun only once it has its
/// credit, so what is written here needs nothing more of the peer's program in order to arrive.
class packet_outbox final : public packet_sink {
 public:
  /// `on_room` is called when something that was refused is worth another try.
  packet_outbox(const protocol_port& port, credit_ledger& credits, packet_memory& memory,
                callback<> on_room) noexcept;

  /// Must come before all else.
  void configure(bool elastic, std::uint32_t fixed_packet_bytes) noexcept;
  /// Nothing is sent before this call, or after `shut`.
  void open() noexcept;
  void shut() noexcept;
  [[nodiscard]] bool is_open() const noexcept { return open_; }

  /// Sends the packet that is being filled, so that nothing more joins it.
  void seal_with(packet_flag flag) noexcept;
  /// Has the next packet carry `flag`, and sees to it that there is one.
  void signal(packet_flag flag) noexcept;
  void send_heartbeat() noexcept;
  /// Sends a control packet with a short body, if that is possible now.
  [[nodiscard]] bool send_control(packet_flag flag, std::span<const std::byte> body) noexcept;

  /// The ledger has admitted a packet with this header.
  void on_credits(const packet_header& header) noexcept {
    sizer_.on_credits(header, stalled_);
    reconsider();
  }

  /// To be called when what is owed has changed.
  void reconsider() noexcept {
    if (control_is_due() && open_) flush_.request();
  }

  /// Calls `on_room` if something was refused.
  void retry_refused() noexcept {
    if (!refused_) return;
    refused_ = stalled_ = false;
    reconsider();
    on_room_();
  }

  /// Whether every flag has been sent, and the device is done with every packet. If not, `on_room`
  /// is called later.
  [[nodiscard]] bool has_sent_all() noexcept;
  /// Whether a packet was sent since the last call.
  [[nodiscard]] bool take_activity() noexcept { return std::exchange(active_, false); }

  [[nodiscard]] const packet_sizer& sizer() const noexcept { return sizer_; }
  /// Of the data packets that the device is not done with.
  [[nodiscard]] std::uint64_t bytes_in_flight() const noexcept;

 private:
  struct slot {
    counted_ptr<packet_buffers> buffers;
    registered_slice memory;
    std::size_t data_bytes = 0;
    std::optional<standing_request<send_entry>> request;
  };

  [[nodiscard]] bool control_is_due() const noexcept {
    return packets_due_ > 0 || credits_.repayment_due();
  }

  void open_packet(std::size_t wanted, traffic_class kind) noexcept override;
  /// Makes room for a packet, and says whether the device is done with its buffer.
  [[nodiscard]] bool claim_slot() noexcept;
  [[nodiscard]] bool begin_control_packet() noexcept;
  void dispatch(packet_class kind) noexcept;
  void flush() noexcept;
  void on_shrink() noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  callback<> on_room_;
  std::uint32_t flags_ = 0;  ///< For the next packet.
  std::uint32_t slot_ = 0;
  std::uint32_t packets_due_ = 0;  ///< As control packets, if there are no records to send.
  bool open_ = false;
  bool active_ = false;
  bool refused_ = false;
  bool stalled_ = false;  ///< Records were refused.
  deferred flush_{callback<>::to<&packet_outbox::flush>(this)};
  packet_sizer sizer_;
  std::array<slot, data_packets> slots_;
};

}  // namespace adverb::detail
