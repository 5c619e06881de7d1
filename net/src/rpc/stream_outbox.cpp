#include "stream_outbox.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

namespace adverb::detail {
namespace {

/// A stream that sends nothing for this long gives back the credit beyond its first window, so
/// that the peer's budget serves busy ones.
constexpr std::chrono::seconds quiet_period{1};

}  // namespace

stream_outbox::stream_outbox(channel& to, std::uint32_t id, std::uint64_t first_window,
                             callback<> on_work) noexcept
    : channel_(to),
      id_(id),
      on_work_(on_work),
      capacity_(std::min<std::uint64_t>(batch_bytes, to.max_message_bytes())),
      first_window_(first_window) {}

bool stream_outbox::has_credit_for(std::size_t size) noexcept {
  if (credit_needed_for(size) <= credit()) return true;
  note_rare_state("stream send waits for credit");
  needed_ = used_ + credit_needed_for(size);
  on_work_();
  return false;
}

void stream_outbox::open_batch() {
  batch_ = message::uninitialized(capacity_);
  batch_.remove_suffix(capacity_ - std::min<std::uint64_t>(capacity_, credit() - credit_for(0)));
  const auto header = short_header{rpc_kind::batch, id_}.encode();
  std::ranges::copy(header, batch_.writable_bytes().begin());
  room_ = batch_.writable_bytes().subspan(header.size());
  on_work_();
}

result<void> stream_outbox::flush() noexcept {
  if (idle() || sending_) return sent_;
  batch_.remove_suffix(std::exchange(room_, {}).size());
  used_ += credit_for(batch_.size());
  sending_.emplace(channel_, batch_.bytes(), callback<>::to<&stream_outbox::on_batch_sent>(this));
  if (sending_->start()) on_batch_sent();
  return sent_;
}

void stream_outbox::on_batch_sent() noexcept {
  sent_ = sending_->outcome();
  sending_.reset();
  batch_ = {};
  on_work_();
}

void stream_outbox::on_grant(std::uint64_t total) noexcept {
  granted_ = std::max(granted_, total);
  if (credit() <= first_window_ || quiet_.running()) return;
  used_when_timed_ = used_;
  quiet_.start(deadline_after(quiet_period));
}

void stream_outbox::return_spare_credit() noexcept {
  if (credit() <= first_window_) return;
  if (!idle() || needed_ > used_ || used_ != used_when_timed_) return on_grant(granted_);
  returned_ += credit() - first_window_;
  used_ = granted_ - first_window_;
  on_work_();
}

void stream_outbox::shut() noexcept {
  quiet_.cancel();
  sending_.reset();
  room_ = {};
  batch_ = {};
}

}  // namespace adverb::detail
