#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <algorithm>
#include <array>
#include <cstdint>

#include "channel_wire.hpp"
#include "packet_memory.hpp"
#include "transport/quiet_timer.hpp"
#include "window_estimator.hpp"

namespace adverb::detail {

/// Chooses the size of the packets that an end sends. Their number is fixed, so their size makes
/// the window. It asks the peer for larger receives under load, and for the smallest once quiet.
class packet_sizer : pinned {
 public:
  /// Bulk leaves the other data credits to small messages.
  static constexpr std::uint32_t bulk_packets = 10;

  /// `on_shrink` is called when `wanted` has gone back to the smallest.
  packet_sizer(packet_memory& memory, callback<> on_shrink) noexcept
      : memory_(memory), on_shrink_(on_shrink) {}

  /// Without `elastic`, packets stay at `fixed_bytes`.
  void open(bool elastic, std::uint32_t fixed_bytes) noexcept;
  void shut() noexcept {
    quiet_.cancel();
    growth_.cancel();
  }

  [[nodiscard]] bool is_elastic() const noexcept { return elastic_; }
  [[nodiscard]] size_class wanted() const noexcept { return wanted_; }
  [[nodiscard]] const counted_ptr<packet_buffers>& buffers() const noexcept { return buffers_; }

  /// For a packet that will land in a receive of the given size.
  [[nodiscard]] std::uint32_t packet_bytes(size_class receive) const noexcept {
    return elastic_ ? std::min(packet_bytes_, bytes_of(receive)) : packet_bytes_;
  }

  /// The bytes of data packets: all that were sent, and those whose credits have come back.
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }
  [[nodiscard]] std::uint64_t bytes_delivered() const noexcept {
    return sent_through_[packets_delivered_ % sent_through_.size()];
  }

  void on_data_sent(std::size_t bytes) noexcept {
    sent_through_[++packets_sent_ % sent_through_.size()] = bytes_sent_ += bytes;
  }

  /// The last one went because it was full. If `stalled`, the next has to wait.
  void on_packet_full(bool stalled) noexcept;

  void on_credits(const packet_header& header, bool stalled) noexcept {
    packets_delivered_ += header.data_credits;
    if (estimator_.is_probing() || header.posted > buffers_->size()) adapt(header.posted, stalled);
  }

 private:
  [[gnu::noinline]] void adapt(size_class posted, bool stalled) noexcept;
  void on_grown(const counted_ptr<packet_buffers>& larger) noexcept;
  void ask_for_window() noexcept;
  void choose_packet_bytes() noexcept;
  void shrink() noexcept;

  packet_memory& memory_;
  callback<> on_shrink_;
  counted_ptr<packet_buffers> buffers_;
  bool elastic_ = false;
  size_class wanted_ = 0;
  std::uint32_t packet_bytes_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t packets_sent_ = 0;
  std::uint64_t packets_delivered_ = 0;
  std::uint64_t probe_ = 0;  ///< The number of the packet that is being timed.
  /// By packet number: `bytes_sent_` once that packet had gone.
  std::array<std::uint64_t, 16> sent_through_{};
  std::uint32_t full_packets_ = 0;
  time_point counting_since_;
  window_estimator estimator_;
  quiet_timer quiet_{bytes_sent_, callback<>::to<&packet_sizer::shrink>(this)};
  buffer_growth growth_{memory_, data_packets,
                        buffer_growth::handler::to<&packet_sizer::on_grown>(this)};
};

}  // namespace adverb::detail
