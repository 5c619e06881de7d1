#include "stream_inbox.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

bool is_whole_batch(std::span<const std::byte> rest) noexcept {
  do {
    batched_length length = 0;
    if (rest.size() < sizeof length) return false;
    get<0>(rest.first<sizeof length>(), length);
    if (length > rest.size() - sizeof length) return false;
    rest = rest.subspan(sizeof length + length);
  } while (!rest.empty());
  return true;
}

}  // namespace

stream_inbox::stream_inbox(const channel& from, std::uint64_t first_window,
                           std::uint64_t window_limit, callback<> on_grant) noexcept
    : budget_(from),
      on_grant_(on_grant),
      first_window_(first_window),
      window_limit_(window_limit),
      largest_credit_(credit_for(std::min(from.max_message_bytes(), std::uint64_t{1} << 48U))),
      for_window_(budget_.charge(first_window)) {}

result<void> stream_inbox::add(rpc_kind kind, message arrived) {
  if (is_finished_) return violation("the peer sent a message after finishing its stream");
  const std::uint64_t credit = credit_for(arrived.size());
  if (credit > granted_ - arrived_) return violation("the peer sent more than a stream's window");
  if (kind == rpc_kind::batch &&
      !is_whole_batch(arrived.bytes().subspan(short_header::wire_size))) {
    return violation("the peer sent a batch that is cut short");
  }
  if (empty()) {
    set_front({kind, std::move(arrived)});
  } else {
    later_.push_back({kind, std::move(arrived)});
  }
  arrived_ += credit;
  update_charges();
  return {};
}

result<void> stream_inbox::on_update(const stream_update& update) noexcept {
  if (is_finished_) return {};
  if (update.returned < returned_ || update.returned - returned_ > granted_ - arrived_) {
    return violation("the peer returned credit that it did not have");
  }
  if (const std::uint64_t unused = update.returned - std::exchange(returned_, update.returned)) {
    note_rare_state("stream credit returned");
    arrived_ += unused;
    taken_ += unused;
    window_ = first_window_;
    sender_was_blocked_ = false;
    update_charges();
  }
  if (update.needed > needed_) {
    needed_ = update.needed;
    sender_was_blocked_ = true;
  }
  if (update.finished) {
    is_finished_ = true;
    shut();
  }
  return {};
}

bool stream_inbox::is_over_budget() const noexcept {
  return beyond_window_.bytes() > 0 && budget_.is_over_share();
}

message stream_inbox::take_whole() noexcept {
  message whole = std::move(front_);
  pop_front();
  return whole;
}

void stream_inbox::set_front(entry next) noexcept {
  front_credit_ = credit_for(next.content.size());
  front_ = std::move(next.content);
  front_.remove_prefix(short_header::wire_size);
  if (next.kind == rpc_kind::batch) batch_ = front_.bytes();
}

void stream_inbox::pop_front() noexcept {
  taken_ += std::exchange(front_credit_, 0);
  front_ = {};
  if (!later_.empty()) {
    set_front(std::move(later_.front()));
    later_.pop_front();
  }
  // In steps of a quarter, so that updates are few and batches stay full.
  if (taken_ + window_ >= granted_ + (window_ / 4)) grant(taken_ + window_);
  update_charges();
}

void stream_inbox::on_starved() noexcept {
  if (!std::exchange(sender_was_blocked_, false)) return;
  grow_window();
  const std::uint64_t for_one_message = std::min(needed_, taken_ + largest_credit_);
  if (for_one_message > std::max(granted_, taken_ + window_)) {
    note_rare_state("stream message beyond the window");
  }
  grant(std::max(taken_ + window_, for_one_message));
}

void stream_inbox::grow_window() noexcept {
  const std::uint64_t blocked = needed_ - std::min(needed_, taken_);
  const std::uint64_t wanted = 4 * std::max(window_, std::min(blocked, window_limit_));
  for (std::uint64_t size = std::min(wanted, window_limit_); size > window_; size /= 2) {
    if (std::optional<memory_charge> charge = budget_.try_charge_buffer(size)) {
      note_rare_state("stream window grown");
      for_window_ = std::move(*charge);
      window_ = size;
    }
  }
}

void stream_inbox::grant(std::uint64_t total) noexcept {
  if (total <= granted_) return;
  granted_ = total;
  on_grant_();
}

void stream_inbox::update_charges() noexcept {
  for_window_.shrink_to(std::max(window_, granted_ - taken_));
  const std::uint64_t held = arrived_ - taken_;
  beyond_window_ = budget_.charge(held - std::min(held, for_window_.bytes()));
}

void stream_inbox::shut() noexcept {
  window_ = 0;
  sender_was_blocked_ = false;
  granted_ = arrived_;
  update_charges();
}

void stream_inbox::discard() noexcept {
  batch_ = {};
  front_ = {};
  front_credit_ = 0;
  later_.clear();
  taken_ = arrived_;
  is_finished_ = false;
  shut();
}

}  // namespace adverb::detail
