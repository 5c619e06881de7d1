#pragma once

#include <adverb/net/channel.hpp>
#include <adverb/net/transfer_peer.hpp>
#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/one_sided_batches.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "rail_handshake.hpp"
#include "transfer_work.hpp"

namespace adverb::detail::transfers {

/// The initiator's end of a rail, from its handshake to its failure. It posts batches of pages, and
/// keeps as many bytes in flight as it moves in a few milliseconds more than a round trip. So a
/// slow rail holds little when a transfer nears its end.
class rail : public list_node {
 public:
  struct surroundings {
    rail_counters& counters;
    /// Where the READs that flush WRITEs land.
    registered_slice scratch;
    duration stall_limit;
    callback<> on_room;
  };

  rail(rail_connections connections, const surroundings& around);
  rail(rail&&) = delete;

  [[nodiscard]] std::uint64_t id() const noexcept { return ends_.greeting.ticket.rail; }
  [[nodiscard]] std::optional<channel>& link() noexcept { return ends_.link; }
  [[nodiscard]] queue_pair& connection() noexcept { return *ends_.connection; }
  [[nodiscard]] adverb::transport transport() const noexcept { return way_; }
  [[nodiscard]] bool is_open() const noexcept { return queue_.is_open(); }

  /// Whether the work has a key for this rail, and its local memory is in the device's reach.
  [[nodiscard]] bool can_carry(const transfer_work& work) const noexcept;
  [[nodiscard]] bool has_room() const noexcept {
    return bytes_in_flight_ < window_bytes_ && queue_.room() >= 2;
  }
  /// The part of its window that is in use.
  [[nodiscard]] double load() const noexcept {
    return static_cast<double>(bytes_in_flight_) / static_cast<double>(window_bytes_);
  }
  /// It must be open and have room. `post` must follow in the same step.
  void take_batch(transfer_work& work, time_point time) noexcept;
  void post() noexcept;

  /// Begins to end both connections, without blocking.
  void fail(const error& reason) noexcept;
  /// Once its queue pair is destroyed: gives the unfinished batches back to their transfers. Says
  /// whether any was of a WRITE, which may then still land.
  [[nodiscard]] bool give_back_batches() noexcept;

  /// `striper::rails_added` once it had been added.
  std::uint64_t number = 0;

 private:
  struct batch {
    transfer_work* work;
    stretch bytes;
    std::uint32_t requests;
    time_point posted_at;
    std::uint64_t bytes_in_flight;  ///< With this one.
  };

  void on_batch_done() noexcept;
  void resize_window(const batch& done) noexcept;
  batch pop_batch() noexcept;
  void check_progress() noexcept;
  [[nodiscard]] bool has_failed_work() const noexcept;

  rail_connections ends_;
  surroundings around_;
  adverb::transport way_ = connection().transport();
  one_sided_batches queue_{connection(), callback<>::to<&rail::on_batch_done>(this)};
  std::vector<batch> batches_;  ///< A ring, oldest first.
  std::size_t oldest_ = 0;
  std::size_t batch_count_ = 0;
  std::uint64_t bytes_in_flight_ = 0;
  std::uint64_t window_bytes_ = 1U << 20U;
  std::uint64_t progress_seen_ = 0;
  int idle_checks_ = 0;
  timer watchdog_{callback<>::to<&rail::check_progress>(this)};
};

}  // namespace adverb::detail::transfers
