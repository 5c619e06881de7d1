#pragma once

#include <cstdint>
#include <utility>

#include "channel_wire.hpp"

namespace adverb::detail {

enum class packet_class : bool { control, data };

/// A channel's flow control. A credit represents a receive that the other end has posted. Counting
/// credits ensures that every SEND finds a posted receive that is long enough, so there is no RNR.
///
/// A data packet occupies its receive buffer until the program has taken its messages. A control
/// packet has no records and frees its buffer immediately, so control packets reach even a peer
/// whose program is not receiving.
///
/// Credits that this end has not yet returned to the peer are "owed", and returning them is
/// "repayment".
class credit_ledger {
 public:
  /// `elastic` means that the size of the receives follows the load. Such an end returns its data
  /// credits in batches, which saves doorbells.
  void open(std::uint32_t peer_packets, bool elastic) noexcept {
    data_ = peer_packets_ = peer_packets;
    least_repayment_ = elastic ? batch : 1;
  }

  [[nodiscard]] std::uint32_t data_credits() const noexcept { return data_; }
  /// The size class of the peer's receive that the next packet will land in.
  [[nodiscard]] size_class next_size() const noexcept { return sizes_ & 0xfU; }

  /// The last control credit may be spent only on a packet that returns a control credit, so the
  /// two ends can't both run out.
  [[nodiscard]] bool may_send_control() const noexcept {
    return control_ > 1 || (control_ == 1 && owed_control_ > 0);
  }

  /// Whether the owed credits justify sending a control packet just to return them. A single
  /// control credit never does, because the peer would then owe one, and the exchange would go on
  /// forever.
  [[nodiscard]] bool repayment_due() const noexcept {
    return owed_data_ >= batch || owed_control_ > 1 || (peer_data_ == 0 && owed_data_ > 0);
  }

  /// Whether a packet that is being sent anyway should carry the owed credits.
  [[nodiscard]] bool repayment_worthwhile() const noexcept {
    return owed_data_ >= least_repayment_ || owed_control_ > 0 || peer_data_ < batch;
  }

  void spend(packet_class kind) noexcept {
    --(kind == packet_class::data ? data_ : control_);
    sizes_ >>= 4U;
  }

  /// Puts all owed credits in `header`. The receives that they represent must be posted before the
  /// packet is.
  void repay(packet_header& header) noexcept {
    peer_data_ += owed_data_;
    header.data_credits = std::exchange(owed_data_, 0);
    header.control_credits = std::exchange(owed_control_, 0);
  }

  /// Accounts for a received packet. Returns false if the peer had no credit for the packet, or
  /// returned more credits than it owed.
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
  /// Smaller batches would use up the control credits, and larger ones would leave the link idle.
  static constexpr std::uint32_t batch = 4;
  static_assert(data_packets + control_packets <= 16, "`sizes_` has 4 bits for each receive");

  /// The size classes of the peer's posted receives, with the oldest in the lowest 4 bits. Packets
  /// consume the receives in that order.
  std::uint64_t sizes_ = 0;
  std::uint32_t peer_packets_ = 0;
  std::uint32_t data_ = 0;
  std::uint32_t control_ = control_packets;
  /// The peer's remaining data credits, including those that are still on their way to it.
  std::uint32_t peer_data_ = data_packets;
  std::uint32_t owed_data_ = 0;
  std::uint32_t owed_control_ = 0;
  std::uint32_t least_repayment_ = 1;
};

}  // namespace adverb::detail
