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
  /// `on_room` is called when something that was refused is worth another try. `post_receives` must
  /// post those that are owed to the peer, and put their size in the header that says so.
  packet_outbox(const protocol_port& port, credit_ledger& credits, packet_memory& memory,
                callback<> on_room, callback<packet_header&> post_receives) noexcept;

  /// Must come before all else.
  void configure(bool elastic, std::uint32_t fixed_packet_bytes) noexcept;
  /// Nothing is sent before this call, or after `shut`.
  void open() noexcept;
  void shut() noexcept;
  [[nodiscard]] bool is_open() const noexcept { return open_; }

  [[nodiscard]] bool try_begin(std::uint32_t word,
                               std::span<const std::byte> rest) noexcept override;

  /// Sends the packet that is being filled, so that nothing more joins it.
  void seal_with(packet_flag flag) noexcept;
  /// Has the next packet carry `flag`, and sees to it that there is one.
  void signal(packet_flag flag) noexcept;
  void send_heartbeat() noexcept;
  /// Sends a control packet with a short body, if that is possible now.
  [[nodiscard]] bool send_control(packet_flag flag, std::span<const std::byte> body) noexcept;

  /// The ledger has admitted a packet with this header.
  void on_credits(const packet_header& header) noexcept {
    if (header.data_credits + header.control_credits > 0) sizer_.on_credits(header, stalled_);
  }

  /// To be called when what is owed has changed.
  void reconsider() noexcept {
    if (control_is_due() && open_) [[unlikely]] {
      flush_.request();
    }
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
  /// Makes room for a packet, and says whether the device is done with its buffer.
  [[nodiscard]] bool claim_slot() noexcept;
  [[nodiscard]] bool begin_control_packet() noexcept;
  void open_claimed_packet() noexcept;
  /// Queues the open packet. It goes out with the next `flush`.
  void dispatch(packet_class kind) noexcept;
  [[gnu::noinline]] void dispatch_early(packet_class kind) noexcept;
  [[gnu::noinline]] void write_full_header() noexcept;
  void flush() noexcept;
  void on_shrink() noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  callback<> on_room_;
  callback<packet_header&> post_receives_;
  std::uint32_t flags_ = 0;        ///< For the next packet.
  std::uint32_t packets_due_ = 0;  ///< As control packets, if there are no records to send.
  bool open_ = false;
  bool active_ = false;
  bool refused_ = false;
  bool stalled_ = false;  ///< Records were refused.
  deferred flush_{callback<>::to<&packet_outbox::flush>(this)};
  packet_sizer sizer_;
  std::array<slot, data_packets> slots_;
  slot* slot_ = slots_.data();  ///< For the open packet, or else the next.
};

}  // namespace adverb::detail
