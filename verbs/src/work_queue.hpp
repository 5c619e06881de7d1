#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/counters.hpp>
#include <adverb/verbs/detail/request.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

namespace adverb::detail {

/// The lower half of a `wr_id`: this bit for a receive, and the work request's serial number. The
/// low bits of that are its slot, and the rest tell it from the slot's earlier users.
inline constexpr std::uint32_t receive_id_bit = 1U << 31U;

/// What the send queue and the receive queue share: requests wait in order for a slot, hold it
/// while the device has them, and end in the same order.
template <class Entry>
class work_queue : pinned {
 public:
  void open(std::uint32_t depth, std::uint64_t id_base, std::uint32_t queue_pair_number) {
    slots_.resize(std::bit_ceil(depth));
    mask_ = std::bit_ceil(depth) - 1;
    depth_ = depth;
    id_base_ = id_base;
    queue_pair_number_ = queue_pair_number;
  }

  void enqueue(request<Entry>& work) noexcept {
    work.in_flight = true;
    waiting_.push_back(work);
  }

  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
  [[nodiscard]] bool any_stopping() const noexcept { return stopping_ > 0; }

  /// For a request that the device has, which must run its course.
  void mark_stopping(request<Entry>& work) noexcept {
    if (!std::exchange(work.stopping, true)) ++stopping_;
  }

  /// For a request that the device does not have, or has no longer.
  void fail(request<Entry>& work, error failure) noexcept {
    work.unlink();
    work.failure = std::move(failure);
    finish(work);
  }

  /// Fails every request with `explain(request, its first entry that did not succeed)`. The device
  /// must have let go of them.
  template <class Explain>
  void fail_all(Explain explain) noexcept {
    const auto give_up = [&](request<Entry>& work) {
      Entry& entry = work.entries[work.retired];
      entry.completion.queue_pair_number = queue_pair_number_;
      fail(work, explain(work, entry));
    };
    for (; head_ != tail_; ++head_) {
      if (slot_at(head_).owner->in_flight) give_up(*slot_at(head_).owner);
    }
    while (has_waiting()) give_up(waiting_.front());
  }

  /// Whether a request in flight names memory by this key.
  [[nodiscard]] bool uses(std::uint32_t local_key) noexcept {
    const auto names_key = [local_key](const Entry& entry) {
      const std::span list{entry.native.sg_list, static_cast<std::size_t>(entry.native.num_sge)};
      return std::ranges::find(list, local_key, &ibv_sge::lkey) != list.end();
    };
    for (std::uint32_t serial = head_; serial != tail_; ++serial) {
      if (names_key(*slot_at(serial).entry)) return true;
    }
    for (const request<Entry>& work : waiting_) {
      if (std::any_of(work.entries + work.posted, work.entries + work.count, names_key))
        return true;
    }
    return false;
  }

  connection_counters counted;

 protected:
  struct slot {
    request<Entry>* owner = nullptr;
    Entry* entry = nullptr;
    /// Only a completion of its own, and not a later one, can end it.
    bool unreported = false;
  };

  [[nodiscard]] std::uint32_t depth() const noexcept { return depth_; }
  [[nodiscard]] bool can_post() const noexcept { return has_waiting() && tail_ - head_ < depth_; }
  [[nodiscard]] std::uint32_t next_slot_index() const noexcept { return tail_ & mask_; }

  /// Moves the next waiting work request into a slot, and gives it its `wr_id`.
  slot& occupy_slot() noexcept {
    request<Entry>& work = waiting_.front();
    Entry& entry = work.entries[work.posted];
    if (++work.posted == work.count) waiting_.pop_front();
    ++counted.operations;
    entry.native.wr_id = id_base_ | (tail_ & serial_mask);
    entry.completion.queue_pair_number = queue_pair_number_;
    slot& taken = slot_at(tail_++);
    taken = {&work, &entry, true};
    return taken;
  }

  /// Takes a completion in, calling `on_success(entry, slot index)` if it is one, and ends every
  /// request that it accounts for. Returns the entry if it failed.
  template <class OnSuccess>
  const Entry* account_for(const ibv_wc& completion, OnSuccess on_success) noexcept {
    const auto ahead = static_cast<std::uint32_t>(completion.wr_id - head_) & serial_mask;
    if (ahead >= tail_ - head_) return nullptr;
    const std::uint32_t serial = head_ + ahead;
    slot& reported = slot_at(serial);
    reported.unreported = completion.status != IBV_WC_SUCCESS;
    if (reported.unreported) [[unlikely]] {
      // Nothing else in a failed completion is defined.
      reported.entry->completion.status = static_cast<completion_status>(completion.status);
      reported.entry->completion.vendor_error = completion.vendor_err;
      if (completion.status != IBV_WC_WR_FLUSH_ERR) retire_before(serial);
      return reported.entry;
    }
    on_success(*reported.entry, serial & mask_);
    retire_before(serial + 1);
    return nullptr;
  }

  /// The `errno` value of a post, or 0. Providers disagree on its sign, and Soft-iWARP can name a
  /// refused request and still return 0.
  static int post_error(int status, const void* refused) noexcept {
    return status == 0 && refused != nullptr ? EINVAL : std::abs(status);
  }

 private:
  static constexpr std::uint32_t serial_mask = receive_id_bit - 1;

  slot& slot_at(std::uint32_t serial) noexcept { return slots_[serial & mask_]; }

  void retire_before(std::uint32_t serial) noexcept {
    if (serial - head_ > vouched_ - head_) vouched_ = serial;
    for (; head_ != vouched_ && !slot_at(head_).unreported; ++head_) {
      request<Entry>& work = *slot_at(head_).owner;
      if (++work.retired == work.count) finish(work);
    }
  }

  void finish(request<Entry>& work) noexcept {
    work.in_flight = false;
    if (work.stopping) [[unlikely]] {
      work.stopping = false;
      --stopping_;
    }
    if (waiter* const sleeper = std::exchange(work.awaited_by, nullptr)) return sleeper->wake();
    if (work.on_end != nullptr) (*work.on_end)();
  }

  intrusive_list<request<Entry>> waiting_;
  std::vector<slot> slots_;
  std::uint64_t id_base_ = 0;
  std::uint32_t mask_ = 0;
  std::uint32_t depth_ = 0;
  std::uint32_t queue_pair_number_ = 0;
  // Serial numbers: the oldest in a slot, one past the latest completion, and the next to post.
  std::uint32_t head_ = 0;
  std::uint32_t vouched_ = 0;
  std::uint32_t tail_ = 0;
  std::uint32_t stopping_ = 0;
};

}  // namespace adverb::detail
