#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/counters.hpp>
#include <adverb/verbs/detail/request.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <utility>

namespace adverb::detail {

/// The lower half of a `wr_id`: this bit for a receive, and the work request's serial number.
inline constexpr std::uint32_t receive_id_bit = 1U << 31U;

/// What the send queue and the receive queue share. Work requests stand in one line, linked through
/// their native `next`: first those that the device has, and then those that wait. So the waiting
/// ones are a chain already, and posting need not look at each.
template <class Entry>
class work_queue : pinned {
 public:
  using native_request = decltype(Entry::native);

  void open(std::uint32_t depth, std::uint64_t id_base, std::uint32_t queue_pair_number) noexcept {
    depth_ = depth;
    id_base_ = id_base;
    queue_pair_number_ = queue_pair_number;
  }

  [[nodiscard]] bool has_waiting() const noexcept { return waiting_ > 0; }
  [[nodiscard]] bool any_stopping() const noexcept { return stopping_ > 0; }

  /// Whether the device has had any of `work`, which is in flight.
  [[nodiscard]] bool has_begun(const request<Entry>& work) const noexcept {
    return work.retired > 0 || !has_waiting() ||
           static_cast<std::int32_t>((work.entries->native.wr_id - first_waiting_->native.wr_id)
                                     << 1U) < 0;
  }

  /// For a request that has begun, which must run its course.
  void mark_stopping(request<Entry>& work) noexcept {
    if (!std::exchange(work.stopping, true)) ++stopping_;
  }

  /// For one that has not.
  void withdraw(request<Entry>& work, error failure) noexcept {
    Entry& first = *work.entries;
    Entry& last = work.entries[work.count - 1];
    Entry* const after = next_of(last);
    Entry* const before = &first == head_ ? nullptr : first.previous;
    if (before != nullptr) {
      before->native.next = last.native.next;
    } else {
      head_ = after;
    }
    (after != nullptr ? after->previous : tail_) = before;
    if (&first == first_waiting_) first_waiting_ = after;
    waiting_ -= work.count;
    work.failure = std::move(failure);
    finish(work);
  }

  /// Fails every request with `explain(request, its first entry that did not succeed)`. The device
  /// must have let go of them.
  template <class Explain>
  void fail_all(Explain explain) noexcept {
    posted_ = waiting_ = vouched_ = 0;
    for (Entry* next = std::exchange(head_, nullptr); next != nullptr;) {
      request<Entry>& work = *next->owner;
      work.failure = explain(work, *next);
      next = next_of(work.entries[work.count - 1]);
      finish(work);
    }
  }

  /// Whether a request in flight names memory by this key.
  [[nodiscard]] bool uses(std::uint32_t local_key) const noexcept {
    for (const Entry* each = head_; each != nullptr; each = next_of(*each)) {
      const std::span list{each->native.sg_list, static_cast<std::size_t>(each->native.num_sge)};
      if (std::ranges::find(list, local_key, &ibv_sge::lkey) != list.end()) return true;
    }
    return false;
  }

  connection_counters counted;

 protected:
  static Entry* next_of(const Entry& entry) noexcept {
    static_assert(offsetof(Entry, native) == 0);
    return reinterpret_cast<Entry*>(entry.native.next);
  }

  [[nodiscard]] std::uint32_t depth() const noexcept { return depth_; }
  [[nodiscard]] Entry* first_waiting() const noexcept { return first_waiting_; }
  [[nodiscard]] Entry& last_waiting() const noexcept { return *tail_; }
  /// How many can be posted now.
  [[nodiscard]] std::uint32_t postable() const noexcept {
    return std::min(waiting_, depth_ - posted_);
  }

  [[gnu::always_inline]] void append(request<Entry>& work, Entry& entry) noexcept {
    entry.native.wr_id = id_base_ | (next_serial_++ & (receive_id_bit - 1));
    entry.native.next = nullptr;
    entry.owner = &work;
    entry.previous = tail_;
    entry.reported = false;
    entry.completion.queue_pair_number = queue_pair_number_;
    if (head_ == nullptr) {
      head_ = &entry;
    } else {
      tail_->native.next = &entry.native;
    }
    tail_ = &entry;
    if (waiting_++ == 0) first_waiting_ = &entry;
  }

  /// Calls `post(first, last, &refused)` on the next `count` as one chain. Returns an `errno`
  /// value.
  template <class Post>
  int hand_over(std::uint32_t count, Post post) noexcept {
    Entry& first = *first_waiting_;
    Entry* last = tail_;
    if (count < waiting_) {
      last = &first;
      for (std::uint32_t i = 1; i < count; ++i) last = next_of(*last);
    }
    first_waiting_ = next_of(*last);
    waiting_ -= count;
    posted_ += count;
    counted.operations += count;
    ++counted.doorbells;

    // Every device copies a chain as it takes it, so the link can be put back at once.
    native_request* const rest = std::exchange(last->native.next, nullptr);
    native_request* refused = nullptr;
    const int status = post(first, *last, &refused);
    last->native.next = rest;
    // Providers disagree on the sign, and Soft-iWARP can name a refused request and still return 0.
    return status == 0 && refused != nullptr ? EINVAL : std::abs(status);
  }

  /// Takes a completion in, calling `on_success(entry)` if it is one, and ends every request that
  /// it accounts for. Returns the record of a failure.
  template <class OnSuccess>
  [[gnu::always_inline]] const completion_record* account_for(const ibv_wc& completion,
                                                              OnSuccess on_success) noexcept {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      return account_for_failure(completion);
    }
    const auto [entry, position] = find(completion.wr_id);
    if (entry == nullptr) return nullptr;
    entry->reported = true;
    on_success(*entry);
    retire(position + 1);
    return nullptr;
  }

 private:
  /// The posted entry with this id, or null, and how many stand before it.
  [[nodiscard]] std::pair<Entry*, std::uint32_t> find(std::uint64_t id) const noexcept {
    Entry* entry = head_;
    for (std::uint32_t position = 0; position < posted_; ++position, entry = next_of(*entry)) {
      if (entry->native.wr_id == id) return {entry, position};
    }
    return {};
  }

  [[gnu::cold, gnu::noinline]] const completion_record* account_for_failure(
      const ibv_wc& completion) noexcept {
    // A flush vouches for nothing, and all that is left will be failed as flushed anyway.
    static constexpr completion_record flushed{.status = completion_status::flushed};
    if (completion.status == IBV_WC_WR_FLUSH_ERR) return &flushed;
    const auto [entry, position] = find(completion.wr_id);
    if (entry == nullptr) return nullptr;
    // Nothing else in a failed completion is defined.
    entry->completion.status = static_cast<completion_status>(completion.status);
    entry->completion.vendor_error = completion.vendor_err;
    entry->set_signalled();
    retire(position);
    return &entry->completion;
  }

  /// A completion vouches for those before it, except those that will have one of their own.
  [[gnu::always_inline]] void retire(std::uint32_t count) noexcept {
    for (vouched_ = std::max(vouched_, count);
         vouched_ > 0 && (head_->reported || !head_->is_signalled());) {
      request<Entry>& work = *std::exchange(head_, next_of(*head_))->owner;
      --vouched_;
      --posted_;
      if (++work.retired == work.count) finish(work);
    }
  }

  [[gnu::always_inline]] void finish(request<Entry>& work) noexcept {
    work.in_flight = false;
    if (work.stopping) [[unlikely]] {
      work.stopping = false;
      --stopping_;
    }
    if (waiter* const sleeper = std::exchange(work.awaited_by, nullptr)) return sleeper->wake();
    if (work.on_end != nullptr) (*work.on_end)();
  }

  Entry* head_ = nullptr;
  Entry* first_waiting_ = nullptr;  ///< Valid while any waits.
  Entry* tail_ = nullptr;           ///< Valid while there is a head.
  std::uint64_t id_base_ = 0;
  std::uint32_t next_serial_ = 0;
  std::uint32_t queue_pair_number_ = 0;
  std::uint32_t depth_ = 0;
  std::uint32_t posted_ = 0;
  std::uint32_t waiting_ = 0;
  std::uint32_t vouched_ = 0;  ///< How many, from the head on, completions have spoken for.
  std::uint32_t stopping_ = 0;
};

}  // namespace adverb::detail
