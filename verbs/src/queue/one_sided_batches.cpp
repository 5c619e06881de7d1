#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/internal/one_sided_batches.hpp>

#include "queue_pair_state.hpp"

namespace adverb::detail {

one_sided_batches::one_sided_batches(const queue_pair& connection, callback<> on_done)
    : owner_(queue_pair_state::of(connection)),
      on_done_(on_done),
      requests_(connection.limits().send_depth + 1),
      batches_(connection.limits().send_depth),
      room_(connection.limits().send_depth) {
  for (std::size_t i = 0; i < room_; ++i) {
    requests_[i].native = {
        .next = &requests_[i + 1].native, .sg_list = &requests_[i].element, .num_sge = 1};
    batches_[i].entry.native = {.sg_list = &batches_[i].element, .num_sge = 1};
    batches_[i].entry.set_signalled();
    batches_[i].entry.on_end = &on_batch_end_;
  }
}

one_sided_batches::~one_sided_batches() {
  if (done_ != posted_) owner_->status().abort(errc::closed);
}

bool one_sided_batches::is_open() const noexcept {
  return owner_->status().phase() == connection_phase::connected;
}

std::uint32_t one_sided_batches::local_key(const registered_slice& memory) const noexcept {
  return origin_of(memory).region->by_device[base().rules().device_index].local;
}

std::uint64_t one_sided_batches::progress() const noexcept {
  return done_ + owner_->progress().bytes_heard;
}

void one_sided_batches::commit(writer used, std::uint64_t bytes) noexcept {
  const auto count = static_cast<std::uint32_t>(used.next_ - &requests_[added_]);
  added_ += count;
  room_ -= count;
  pending_requests<send_entry>& pending = base().pending<send_entry>();
  pending.bytes += bytes;
  if (used.opcode_ == IBV_WR_RDMA_READ) pending.bytes_fetched += bytes;
}

void one_sided_batches::end_batch() noexcept {
  const request& first = requests_[batched_];
  batch& made = batch_at(ended_++);
  made.entry.native.wr_id = first.native.wr_id;
  made.entry.native.opcode = first.native.opcode;
  made.entry.state = {.stage = entry_stage::in_flight};
  made.element = first.element;
  made.size = added_ - std::exchange(batched_, added_);
  requests_[added_ - 1].native.send_flags = IBV_SEND_SIGNALED;
  base().pending<send_entry>().set_first_id(first.native.wr_id + id_step);
}

void one_sided_batches::post() noexcept {
  if (added_ == 0) return;
  requests_[added_ - 1].native.next = nullptr;
  owner_->sends().post_untracked(requests_.front().native, added_);
  requests_[added_ - 1].native.next = &requests_[added_].native;
  for (std::uint32_t end = 0; posted_ != ended_; ++posted_) {
    end += batch_at(posted_).size;
    requests_[end - 1].native.send_flags = 0;
    owner_->sends().track(batch_at(posted_).entry);
  }
  added_ = batched_ = 0;
}

void one_sided_batches::on_batch_end() noexcept {
  // Requests end in order, and none succeeds after one that has failed.
  if (batch_at(done_).entry.state.stage != entry_stage::succeeded) return;
  room_ += batch_at(done_++).size;
  on_done_();
}

void end_without_blocking(const queue_pair& connection, const error& reason) noexcept {
  queue_pair_state::of(connection)->status().fail(reason);
}

}  // namespace adverb::detail
