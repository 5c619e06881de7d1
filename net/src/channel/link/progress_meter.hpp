#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>

#include <cstdint>
#include <optional>
#include <span>

#include "grace_timer.hpp"
#include "packet_inbox.hpp"
#include "packet_outbox.hpp"

namespace adverb::detail {

/// Tells whether a connection moves, from the counts that its parts keep anyway. As a
/// `progress_source` it counts the bytes of messages, READs and WRITEs, and not heartbeats.
///
/// A NIC shows nothing of the peer's READs and WRITEs, so the peer is asked about those.
class progress_meter final : public progress_source, pinned {
 public:
  /// `own_one_sided_bytes` counts this end's READs and WRITEs as they complete.
  progress_meter(const protocol_port& port, const packet_inbox& inbox, packet_outbox& outbox,
                 const std::uint64_t& own_one_sided_bytes) noexcept
      : port_(port), inbox_(inbox), outbox_(outbox), own_one_sided_bytes_(own_one_sided_bytes) {}

  /// `lane` may be null.
  void open(const packet_lane* lane, bool peer_reports) noexcept {
    lane_ = lane;
    peer_reports_ = peer_reports;
  }

  /// A number that changes whenever anything at all comes from the peer's reactor.
  [[nodiscard]] std::uint64_t heard() const noexcept;
  [[nodiscard]] std::uint64_t read_progress() noexcept override;
  /// The part of that which this end has set out to do, and which a peer can't prolong.
  [[nodiscard]] std::uint64_t own_progress() const noexcept;
  /// What is known of the peer's READs and WRITEs.
  [[nodiscard]] std::uint64_t one_sided_bytes() const noexcept;

  /// Whether a round trip is known to take so long that waiting one out costs more than a copy.
  /// While that is in doubt, or so, each call has another one timed.
  [[nodiscard]] bool is_far() noexcept;

  void on_question() noexcept {
    owes_report_ = true;
    resume();
  }

  /// Says whether it is well formed.
  [[nodiscard]] bool on_report(std::span<const std::byte> body) noexcept;
  /// Sends the report that is owed, if there is room.
  void resume() noexcept;

 private:
  void ask() noexcept;
  void note_partial_packets(const link_progress& link) noexcept;

  const protocol_port& port_;
  const packet_inbox& inbox_;
  packet_outbox& outbox_;
  const std::uint64_t& own_one_sided_bytes_;
  const packet_lane* lane_ = nullptr;
  bool peer_reports_ = false;
  bool awaits_report_ = false;
  bool owes_report_ = false;
  std::uint64_t reported_bytes_ = 0;
  time_point asked_at_;
  duration quickest_report_ = duration::max();
  std::uint64_t reports_ = 0;
  /// How often a packet was seen to be on its way, and the counts when that was last looked for.
  std::uint64_t sightings_ = 0;
  std::uint64_t bytes_heard_ = 0;
  std::uint64_t packets_heard_ = 0;
};

/// Progress toward the peer's letting go of memory. Other traffic may hold its word of that up, so
/// all traffic counts for 30 periods. After them only READs and WRITEs do, until they could have
/// covered `bytes`. So a peer that just goes on using the memory does not keep it for ever.
class release_progress final : public progress_source {
 public:
  release_progress(progress_meter& meter, duration period, const std::uint64_t& bytes) noexcept
      : meter_(meter), period_(period), bytes_(bytes) {}

  [[nodiscard]] std::uint64_t read_progress() noexcept override;

 private:
  progress_meter& meter_;
  duration period_;
  const std::uint64_t& bytes_;
  std::optional<time_point> started_;
  std::uint64_t most_bytes_ = 0;
  std::uint64_t bytes_before_ = 0;
  std::uint64_t progress_ = 0;
};

/// Limits the wait of a stopped operation for the peer's last word on `size` bytes.
class release_timer {
 public:
  release_timer(progress_meter& meter, duration period, std::uint64_t size, callback<> on_expiry)
      : bytes_(size), progress_(meter, period, bytes_), grace_(progress_, period, on_expiry) {
    grace_.start();
  }

 private:
  std::uint64_t bytes_;
  release_progress progress_;
  grace_timer grace_;
};

}  // namespace adverb::detail
