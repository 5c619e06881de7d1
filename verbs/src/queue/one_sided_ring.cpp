#include <adverb/verbs/internal/one_sided_ring.hpp>

#include "queue_pair_state.hpp"

namespace adverb::detail {

one_sided_ring::one_sided_ring(const queue_pair& connection, callback<> on_batch_done)
    : owner_(queue_pair_state::of(connection)),
      on_batch_done_(on_batch_done),
      slots_(connection.limits().send_depth),
      batch_sizes_(slots_.size()),
      next_(slots_.data()),
      room_(connection.limits().send_depth) {
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].entry.native.sg_list = &slots_[i].element;
    slots_[i].entry.native.num_sge = 1;
    slots_[i].successor = &slots_[(i + 1) % slots_.size()];
  }
}

one_sided_ring::~one_sided_ring() {
  if (room_ < slots_.size()) owner_->status().abort(errc::closed);
}

bool one_sided_ring::is_open() const noexcept {
  return owner_->status().phase() == connection_phase::connected;
}

std::uint32_t one_sided_ring::local_key(const registered_slice& memory) const noexcept {
  return origin_of(memory).region->by_device[base().rules().device_index].local;
}

std::uint64_t one_sided_ring::progress() const noexcept {
  return batches_done_ + owner_->progress().bytes_heard;
}

void one_sided_ring::commit(writer used, std::uint64_t bytes) noexcept {
  pending_requests<send_entry>& pending = base().pending<send_entry>();
  const auto count = static_cast<std::uint32_t>((used.id_ - pending.first_id()) / id_step);
  pending.set_first_id(used.id_);
  pending.bytes += bytes;
  if (used.opcode_ == IBV_WR_RDMA_READ) pending.bytes_fetched += bytes;
  next_ = used.next_;
  room_ -= count;
  unbatched_ += count;
  unposted_ += count;
}

one_sided_ring::slot& one_sided_ring::newest() noexcept {
  return next_ == slots_.data() ? slots_.back() : next_[-1];
}

void one_sided_ring::end_batch() noexcept {
  const auto end = static_cast<std::size_t>(next_ - slots_.data()) + slots_.size();
  batch_sizes_[(end - unbatched_) % slots_.size()] = unbatched_;
  unbatched_ = 0;
  newest().entry.set_signalled();
  newest().entry.on_end = &on_batch_end_;
}

void one_sided_ring::post() noexcept {
  if (unposted_ == 0) return;
  const auto end = static_cast<std::size_t>(next_ - slots_.data()) + slots_.size();
  send_entry& first = slots_[(end - unposted_) % slots_.size()].entry;
  owner_->sends().post_prepared(first, newest().entry, std::exchange(unposted_, 0));
}

void one_sided_ring::on_batch_end() noexcept {
  const std::uint32_t size = batch_sizes_[oldest_];
  // Requests end in order, and none succeeds after one that has failed.
  if (slots_[(oldest_ + size - 1) % slots_.size()].entry.state.stage != entry_stage::succeeded)
    return;
  oldest_ = static_cast<std::uint32_t>((oldest_ + size) % slots_.size());
  room_ += size;
  ++batches_done_;
  on_batch_done_();
}

void end_without_blocking(const queue_pair& connection, const error& reason) noexcept {
  queue_pair_state::of(connection)->status().fail(reason);
}

}  // namespace adverb::detail
