#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "channel_wire.hpp"
#include "credit_ledger.hpp"
#include "packet_memory.hpp"
#include "packet_outbox.hpp"
#include "transport/packet_link.hpp"

namespace adverb::detail {

/// Is notified of everything that arrives other than records. Its functions are called while CQEs
/// are being processed.
class packet_observer {
 public:
  virtual void on_first_packet() noexcept = 0;
  /// `attachment` is the data that belongs to the header's flags, such as an offer's rkey. The
  /// packet's records are already in the inbox.
  virtual void on_flags(const packet_header& header,
                        std::span<const std::byte> attachment) noexcept = 0;
  virtual void on_violation(const char* rule) noexcept = 0;
  /// Whether the program is waiting for a message, so that a larger window would be useful.
  [[nodiscard]] virtual bool is_receiving() const noexcept = 0;

 protected:
  ~packet_observer() = default;
};

/// The receiving half of a channel's packet link on a QP. It keeps the QP's receives posted, and
/// holds each data packet in its receive buffer until the packet is released.
class packet_inbox final : public packet_source {
 public:
  packet_inbox(const protocol_port& port, credit_ledger& credits, packet_memory& memory,
               packet_outbox& outbox, packet_observer& observer) noexcept;

  /// Posts the receives.
  void open(const channel_greeting& agreed, packet_consumer& consumer) noexcept;
  /// Reposts the receives that were released since the last call, and stores their size class in
  /// `header`.
  void post_emptied(packet_header& header) noexcept;
  /// Calls `action` for each packet that arrives. This disables the fast path.
  void call_for_each_packet(callback<> action) noexcept { on_each_packet_ = action; }
  /// Ignores all packets that arrive from now on.
  void shut() noexcept {
    shut_ = true;
    is_running_ = false;
    growth_.cancel();
  }

  [[nodiscard]] std::span<const std::byte> peek() noexcept override {
    return backlog_.front().records;
  }
  void release() noexcept override;
  [[nodiscard]] bool is_crowded() const noexcept override {
    return held_packets_ > data_packets / 2;
  }
  [[nodiscard]] std::size_t held_bytes() noexcept override;

  [[nodiscard]] std::uint64_t packets_received() const noexcept { return packets_received_; }
  [[nodiscard]] std::uint64_t record_bytes_received() const noexcept { return record_bytes_; }

 private:
  struct slot : list_node {
    counted_ptr<packet_buffers> buffers;
    const std::byte* start = nullptr;
    std::span<const std::byte> records;
    std::optional<standing_request<receive_entry>> request;
  };

  void on_received() noexcept;
  [[gnu::noinline]] void take_any(slot& full) noexcept;
  void hold(slot& full, std::span<const std::byte> records) noexcept;
  void recycle_data(slot& emptied) noexcept;
  [[gnu::noinline]] void resize(size_class wanted) noexcept;
  void on_grown(const counted_ptr<packet_buffers>& larger) noexcept;

  const protocol_port& port_;
  credit_ledger& credits_;
  packet_memory& memory_;
  packet_outbox& outbox_;
  packet_observer& observer_;
  packet_consumer* consumer_ = nullptr;
  std::optional<callback<>> on_each_packet_;
  counted_ptr<packet_buffers> buffers_;  ///< For the receives that are posted from now on.
  packet_header::layout header_layout_;
  bool takes_records_ = false;
  bool shut_ = false;
  /// Whether `on_received` may take its fast path: the first packet has arrived, records travel on
  /// the QP, and there is no per-packet action.
  bool is_running_ = false;
  intrusive_list<slot> posted_;
  intrusive_list<slot> backlog_;
  /// Released slots. They are reposted just before the packet that returns their credits.
  intrusive_list<slot> emptied_;
  std::uint64_t packets_received_ = 0;
  std::uint64_t record_bytes_ = 0;
  time_point next_shrink_;
  std::array<slot, data_packets + control_packets> slots_;
  buffer_growth growth_{memory_, data_packets + control_packets,
                        buffer_growth::handler::to<&packet_inbox::on_grown>(this)};
};

}  // namespace adverb::detail
