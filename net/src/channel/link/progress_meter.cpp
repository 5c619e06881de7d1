#include "progress_meter.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

namespace adverb::detail {

std::uint64_t progress_meter::heard() const noexcept {
  return inbox_.packets_received() + port_.progress().bytes_heard +
         (lane_ != nullptr ? lane_->bytes_received : 0);
}

std::uint64_t progress_meter::one_sided_bytes() const noexcept {
  return std::max(port_.progress().one_sided_bytes, reported_bytes_);
}

std::uint64_t progress_meter::read_progress() noexcept {
  const link_progress link = port_.progress();
  note_partial_packets(link);
  ask();
  return own_progress() + inbox_.record_bytes_received() + sightings_ + link.one_sided_bytes +
         reported_bytes_ + (lane_ != nullptr ? lane_->bytes_received : 0);
}

std::uint64_t progress_meter::own_progress() const noexcept {
  const packet_sizer& sent = outbox_.sizer();
  return (sent.bytes_sent() - outbox_.bytes_in_flight()) + sent.bytes_delivered() +
         own_one_sided_bytes_ + (lane_ != nullptr ? lane_->bytes_sent : 0);
}

/// On a slow link one packet can take longer than a grace period. The built-in device sees it move.
void progress_meter::note_partial_packets(const link_progress& link) noexcept {
  // A control packet and its share of ACKs come to less than this.
  constexpr std::uint64_t overhead_bytes = 256;
  const std::uint64_t bytes = link.bytes_heard - std::exchange(bytes_heard_, link.bytes_heard);
  const std::uint64_t packets =
      inbox_.packets_received() - std::exchange(packets_heard_, inbox_.packets_received());
  if (link.bytes_heard == 0) return;  // The connection has ended.
  // A device that is reading a long frame sends signs of that, which are in no packet.
  // On iWARP a SEND completes before it has arrived, but a question then still waits behind it.
  const bool peer_is_reading =
      outbox_.bytes_in_flight() > 0 || ((link.awaits_peer || awaits_report_) && packets == 0);
  if (bytes > (packets + 1) * overhead_bytes || (bytes > 0 && peer_is_reading)) ++sightings_;
}

bool progress_meter::on_report(std::span<const std::byte> body) noexcept {
  if (body.size() != sizeof reported_bytes_) return false;
  get<0>(body.first<sizeof reported_bytes_>(), reported_bytes_);
  quickest_report_ = std::min(quickest_report_, now() - asked_at_);
  ++reports_;
  return std::exchange(awaits_report_, false);
}

void progress_meter::ask() noexcept {
  if (!peer_reports_ || std::exchange(awaits_report_, true)) return;
  asked_at_ = now();
  outbox_.signal(packet_flag::ask_progress);
}

bool progress_meter::is_far() noexcept {
  if (quickest_report_ < std::chrono::milliseconds{5}) return false;
  ask();
  // One slow answer may be that of a busy peer.
  constexpr std::uint64_t enough_reports = 4;
  return reports_ >= enough_reports;
}

void progress_meter::resume() noexcept {
  if (!owes_report_) return;
  std::array<std::byte, sizeof own_one_sided_bytes_> body{};
  put<0>(body, own_one_sided_bytes_);
  owes_report_ = !outbox_.send_control(packet_flag::progress, body);
}

std::uint64_t release_progress::read_progress() noexcept {
  const std::uint64_t any = meter_.read_progress();
  if (!started_) started_ = now();
  const std::chrono::duration<double> waited = now() - *started_;
  most_bytes_ = std::max(most_bytes_, bytes_);
  // The peer's first report also covers all that it did before.
  if (waited <= period_) bytes_before_ = meter_.one_sided_bytes();
  const std::uint64_t moved = meter_.one_sided_bytes() - bytes_before_;

  const auto allowed =
      std::chrono::duration<double>{period_} * (periods_of_any_traffic - 1) +
      std::chrono::duration<double>{
          moved <= most_bytes_ ? static_cast<double>(moved) / least_bytes_per_second : 0};
  if (waited <= allowed) progress_ = any;
  return progress_;
}

}  // namespace adverb::detail
