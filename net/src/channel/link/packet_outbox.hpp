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

/// The sending half of a channel's packet link on a QP. Each packet is one SEND. A packet is opened
/// only when there is a credit for it, so whatever is written here arrives without any further
/// action by the peer's program.
class packet_outbox final : public packet_sink {
 public:
  /// `on_room` is called when a write that found no credit or no free buffer is worth retrying.
  /// `post_receives` must post the receives whose credits the header returns, and store their size
  /// class in the header.
  packet_outbox(const protocol_port& port, credit_ledger& credits, packet_memory& memory,
                callback<> on_room, callback<packet_header&> post_receives) noexcept;

  /// Call this before any other function.
  void configure(bool elastic, std::uint32_t fixed_packet_bytes) noexcept;
  /// Nothing is sent before this call, or after `shut`.
  void open() noexcept;
  void shut() noexcept;
  [[nodiscard]] bool is_open() const noexcept { return open_; }

  [[nodiscard]] bool try_begin(std::uint32_t word,
                               std::span<const std::byte> rest) noexcept override;

  /// Sets `flag` on the open packet and queues the packet, so that no more records are added to it.
  void seal_with(packet_flag flag) noexcept;
  /// Sets `flag` on the next packet, and ensures that a packet is sent even if there are no
  /// records.
  void signal(packet_flag flag) noexcept;
  void send_heartbeat() noexcept;
  /// Sends a control packet with a short body. Returns false if there is no credit or free buffer
  /// for it now.
  [[nodiscard]] bool send_control(packet_flag flag, std::span<const std::byte> body) noexcept;

  /// Call this with the header of each received packet that `credit_ledger::admit` has accepted.
  void on_credits(const packet_header& header) noexcept {
    if (header.data_credits + header.control_credits > 0) sizer_.on_credits(header, stalled_);
  }

  /// Schedules a control packet if one is due. Call this whenever the owed credits change.
  void reconsider() noexcept {
    if (control_is_due() && open_) [[unlikely]] {
      flush_.request();
    }
  }

  /// Calls `on_room` if an earlier attempt to send was blocked.
  void retry_refused() noexcept {
    if (!refused_) return;
    refused_ = stalled_ = false;
    reconsider();
    on_room_();
  }

  /// Whether every flag has been sent and every SEND has completed. If it returns false, `on_room`
  /// is called later.
  [[nodiscard]] bool has_sent_all() noexcept;
  /// Whether a packet was sent since the last call.
  [[nodiscard]] bool take_activity() noexcept { return std::exchange(active_, false); }

  [[nodiscard]] const packet_sizer& sizer() const noexcept { return sizer_; }
  /// The total size of the data packets whose SENDs have not completed.
  [[nodiscard]] std::uint64_t bytes_in_flight() const noexcept;

 private:
  static constexpr std::uint32_t kept_from_bulk = data_packets - packet_sizer::bulk_packets;

  struct slot {
    counted_ptr<packet_buffers> buffers;
    std::byte* start = nullptr;
    std::uint32_t data_bytes = 0;
    std::optional<standing_request<send_entry>> request;
  };

  [[nodiscard]] bool control_is_due() const noexcept {
    return packets_due_ > 0 || credits_.repayment_due();
  }

  void open_packet(std::size_t wanted, traffic_class kind) noexcept override;
  /// Prepares the next slot's buffer for a packet. Returns false if the slot's previous SEND has
  /// not completed, or the outbox is not open.
  [[nodiscard]] bool claim_slot() noexcept;
  [[nodiscard]] bool begin_control_packet() noexcept;
  void open_claimed_packet() noexcept;
  /// Writes the open packet's header and queues its SEND. The next `flush` rings the doorbell.
  void dispatch(packet_class kind) noexcept;
  [[gnu::noinline]] void dispatch_early(packet_class kind) noexcept;
  [[gnu::noinline]] void write_full_header() noexcept;
  void flush() noexcept;
  void on_shrink() noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  callback<> on_room_;
  callback<packet_header&> post_receives_;
  std::uint32_t flags_ = 0;        ///< The flags for the next packet.
  std::uint32_t packets_due_ = 0;  ///< Packets that must be sent, even without records.
  bool open_ = false;
  bool active_ = false;
  bool refused_ = false;
  bool stalled_ = false;  ///< A data packet could not be opened.
  deferred flush_{callback<>::to<&packet_outbox::flush>(this)};
  packet_sizer sizer_;
  std::array<slot, data_packets> slots_;
  slot* slot_ = slots_.data();  ///< The slot of the open packet, or of the next packet.
};

}  // namespace adverb::detail
