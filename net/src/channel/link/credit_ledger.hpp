#pragma once

#include <cstdint>
#include <utility>

#include "channel_wire.hpp"

namespace adverb::detail {

enum class packet_class : bool { control, data };

/// Counts the receives that each end is known to have posted, so that no SEND ever finds none, or
/// one that is too short.
///
/// A data packet keeps its receive until the program has taken its messages. A control packet has
/// no records, and gives its receive back at once, so it gets through to a slow reader.
class credit_ledger {
 public:
  /// An `elastic` end returns its data credits in batches, which saves doorbells.
  void open(std::uint32_t peer_packets, bool elastic) noexcept {
    data_ = peer_packets_ = peer_packets;
    least_repayment_ = elastic ? batch : 1;
  }

  [[nodiscard]] std::uint32_t data_credits() const noexcept { return data_; }
  /// That of the receive that the next packet will land in.
  [[nodiscard]] size_class next_size() const noexcept { return sizes_ & 0xfU; }

  /// The last credit goes only to a packet that returns one, so the ends can't both run out.
  [[nodiscard]] bool may_send_control() const noexcept {
    return control_ > 1 || (control_ == 1 && owed_control_ > 0);
  }

  /// Whether what is owed is worth a packet of its own. One control credit never is: that packet
  /// would be answered in turn, for ever.
  [[nodiscard]] bool repayment_due() const noexcept {
    return owed_data_ >= batch || owed_control_ > 1 || (peer_data_ == 0 && owed_data_ > 0);
  }

  /// Whether a packet that goes anyway should carry what is owed.
  [[nodiscard]] bool repayment_worthwhile() const noexcept {
    return owed_data_ >= least_repayment_ || owed_control_ > 0 || peer_data_ < batch;
  }

  void spend(packet_class kind) noexcept {
    --(kind == packet_class::data ? data_ : control_);
    sizes_ >>= 4U;
  }

  /// Has a packet carry all that is owed. Those receives must be posted ahead of it.
  void repay(packet_header& header) noexcept {
    peer_data_ += owed_data_;
    header.data_credits = std::exchange(owed_data_, 0);
    header.control_credits = std::exchange(owed_control_, 0);
  }

  /// Says whether the peer had the credit for this packet, and owed what it returns.
  [[nodiscard]] bool admit(packet_class kind, const packet_header& header) noexcept {
    if (kind == packet_class::data ? peer_data_ == 0 : owed_control_ == control_packets)
      return false;
    kind == packet_class::data ? --peer_data_ : ++owed_control_;
    if (header.data_credits + header.control_credits == 0) return true;
    const std::uint32_t before = data_ + control_;
    data_ += header.data_credits;
    control_ += header.control_credits;
    if (data_ > peer_packets_ || control_ > control_packets) return false;
    if (header.posted == 0) return true;
    for (std::uint32_t place = before; place < data_ + control_; ++place) {
      sizes_ |= std::uint64_t{header.posted} << (4 * place);
    }
    return true;
  }

  void on_data_packet_released() noexcept { ++owed_data_; }

 private:
  /// Smaller batches would use up the control credits, and larger ones let the link run dry.
  static constexpr std::uint32_t batch = 4;
  static_assert(data_packets + control_packets <= 16, "`sizes_` has 4 bits for each receive");

  /// Of the peer's receives, oldest in the lowest bits. Packets take them in that order.
  std::uint64_t sizes_ = 0;
  std::uint32_t peer_packets_ = 0;
  std::uint32_t data_ = 0;
  std::uint32_t control_ = control_packets;
  /// What the peer has left, counting what is on its way.
  std::uint32_t peer_data_ = data_packets;
  std::uint32_t owed_data_ = 0;
  std::uint32_t owed_control_ = 0;
  std::uint32_t least_repayment_ = 1;
};

}  // namespace adverb::detail
