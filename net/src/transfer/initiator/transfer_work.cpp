#include "transfer_work.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>

#include <algorithm>

namespace adverb::detail::transfers {

const rail_key* segment_keys::find(std::uint64_t rail) const noexcept {
  const auto found = std::ranges::find(by_rail, rail, &rail_key::rail);
  return found != by_rail.end() ? &*found : nullptr;
}

transfer_work::transfer_work(const checked_plan& its_plan) : plan(its_plan) {
  if (plan.bytes > 0) waiting_.push_back({.bytes = plan.bytes});
}

void transfer_work::on_taken() noexcept {
  ++batches_in_flight_;
  if (waiting_.back().bytes == 0) waiting_.pop_back();
}

void transfer_work::on_done(std::uint64_t bytes) noexcept {
  bytes_done_ += bytes;
  if (--batches_in_flight_ == 0 && !has_waiting()) changed.set();
}

void transfer_work::on_lost(const stretch& batch) noexcept try {
  --batches_in_flight_;
  changed.set();
  lost_.push_back(batch);
} catch (const std::bad_alloc&) {
  has_lost_track_ = true;
  fail(out_of_memory());
}

void transfer_work::retry(std::size_t count) {
  const auto end = lost_.begin() + static_cast<std::ptrdiff_t>(count);
  waiting_.insert(waiting_.end(), lost_.begin(), end);
  lost_.erase(lost_.begin(), end);
}

completed_pages transfer_work::completed() const {
  std::vector<stretch> missing = waiting_;
  missing.insert(missing.end(), lost_.begin(), lost_.end());
  if (has_lost_track_) missing.push_back({.bytes = plan.bytes});
  return plan.all_but(missing);
}

void transfer_work::fail(const error& reason) noexcept {
  if (!failure) failure = reason;
  changed.set();
}

// A rail that has requests of the region in flight ends by itself.
void transfer_work::on_region_destroyed() noexcept {
  fail(error{errc::local_access}.with_cause("the local region was destroyed during the transfer"));
}

}  // namespace adverb::detail::transfers
