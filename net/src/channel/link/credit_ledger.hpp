#pragma once

#include <cstdint>
#include <utility>

#include "channel_wire.hpp"

namespace adverb::detail {

enum class packet_class : bool { control, data };

/// Counts the receives that each end is known to have posted, so that no SEND ever finds none.
///
/// A data packet keeps its receive until the program has taken its messages. A control packet has
/// no records, and its receive is posted again at once, so it gets through to a slow reader.
class credit_ledger {
 public:
  void open(std::uint32_t peer_packets) noexcept { data_ = peer_packets_ = peer_packets; }

  [[nodiscard]] bool may_send_data() const noexcept { return data_ > 0; }

  /// The last credit goes only to a packet that returns one, so the ends can't both run out.
  [[nodiscard]] bool may_send_control() const noexcept {
    return control_ > 1 || (control_ == 1 && owed_control_ > 0);
  }

  /// Whether what is owed is worth a packet of its own. One control credit never is: that packet
  /// would be answered in turn, for ever.
  [[nodiscard]] bool repayment_due() const noexcept {
    return owed_control_ > 1 || (owed_data_ > 0 && owed_data_ >= peer_data_);
  }

  /// Pays for a packet, and has it carry all that is owed.
  void spend(packet_class kind, packet_header& header) noexcept {
    --(kind == packet_class::data ? data_ : control_);
    peer_data_ += owed_data_;
    header.data_credits = static_cast<std::uint16_t>(std::exchange(owed_data_, 0));
    header.control_credits = static_cast<std::uint8_t>(std::exchange(owed_control_, 0));
  }

  /// Says whether the peer had the credit for this packet, and owed what it returns.
  [[nodiscard]] bool admit(packet_class kind, const packet_header& header) noexcept {
    if (kind == packet_class::data ? peer_data_-- == 0 : ++owed_control_ > control_packets) {
      return false;
    }
    data_ += header.data_credits;
    control_ += header.control_credits;
    return data_ <= peer_packets_ && control_ <= control_packets;
  }

  void on_data_receive_posted() noexcept { ++owed_data_; }

 private:
  std::uint32_t peer_packets_ = 0;
  std::uint32_t data_ = 0;
  std::uint32_t control_ = control_packets;
  /// What the peer has left, counting what is on its way.
  std::uint32_t peer_data_ = data_packets;
  std::uint32_t owed_data_ = 0;
  std::uint32_t owed_control_ = 0;
};

}  // namespace adverb::detail
