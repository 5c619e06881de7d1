#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/event.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "checked_plan.hpp"
#include "transfer/protocol/region_watch.hpp"
#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {

/// The owner's word on how to reach a segment. A transfer uses only the rails that are listed here.
struct segment_keys {
  /// Null if the rail is not listed.
  [[nodiscard]] const rail_key* find(std::uint64_t rail) const noexcept;

  std::uint64_t address = 0;
  std::vector<rail_key> by_rail;
  /// `striper::rails_added` when the owner was asked.
  std::uint64_t rails_added = 0;
};

/// One run of a plan, as the rails see it. Each of its bytes is waiting, in flight, lost or done.
class transfer_work final : public list_node {
 public:
  explicit transfer_work(const checked_plan& its_plan);

  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty() && !failure; }
  /// The stretch to take bytes from, after which `on_taken` must follow.
  [[nodiscard]] stretch& next() noexcept { return waiting_.back(); }
  void on_taken() noexcept;
  /// Each batch that was taken ends in one of these.
  void on_done(std::uint64_t bytes) noexcept;
  void on_lost(const stretch& batch) noexcept;

  [[nodiscard]] bool is_in_flight() const noexcept { return batches_in_flight_ > 0; }
  [[nodiscard]] std::uint64_t bytes_done() const noexcept { return bytes_done_; }
  [[nodiscard]] std::size_t batches_lost() const noexcept { return lost_.size(); }
  /// Lets the `count` oldest of the lost batches wait for a rail again.
  void retry(std::size_t count);
  /// While nothing is in flight.
  [[nodiscard]] completed_pages completed() const;

  /// Takes no more bytes.
  void fail(const error& reason) noexcept;

  const checked_plan& plan;
  segment_keys keys;
  std::optional<error> failure;
  /// Set when its coroutine has something to do.
  event changed;

 private:
  void on_region_destroyed() noexcept;

  std::vector<stretch> waiting_;
  std::vector<stretch> lost_;
  std::uint64_t bytes_done_ = 0;
  std::uint32_t batches_in_flight_ = 0;
  bool has_lost_track_ = false;
  region_watch watch_{plan.local, callback<>::to<&transfer_work::on_region_destroyed>(this)};
};

}  // namespace adverb::detail::transfers
