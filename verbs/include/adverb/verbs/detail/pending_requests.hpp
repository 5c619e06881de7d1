#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <cstdint>

namespace adverb::detail {

/// The work requests of one queue that are not yet posted. They wait for the doorbell, or for space
/// in the device's queue.
template <class Entry>
class pending_requests : pinned {
 public:
  explicit pending_requests(callback<> post) noexcept : doorbell_(post, doorbell_order) {}

  /// Whether the gate to the fast path is open. This is the only check of the connection that an
  /// awaiter makes before it calls `push`. If the gate is closed, or the caller is on another
  /// thread, the request must go through `submit`, which may reopen the gate.
  [[nodiscard]] bool is_open_to(const scheduler* here) const noexcept { return gate_ == here; }
  void open_gate() noexcept { gate_ = &scheduler::current(); }
  void close_gate() noexcept { gate_ = this; }

  /// Queues `entry` for this reactor iteration's doorbell. `length` is the total length of its
  /// SGEs, and `fetches` is true for a READ or an atomic.
  [[gnu::always_inline]] void push(Entry& entry, bool fetches, std::uint32_t length,
                                   scheduler& here) noexcept {
    append(entry, fetches, length);
    request_doorbell(here);
  }

  /// Like `push`, for a caller that rings the doorbell itself.
  [[gnu::always_inline]] void append(Entry& entry, bool fetches, std::uint32_t length) noexcept {
    Entry& before = *last_;
    if constexpr (Entry::is_send) {
      bytes += length;
      if (fetches) bytes_fetched += length;
    }
    entry.native.wr_id = next_id_;
    next_id_ += id_step;
    entry.previous = &before;
    before.native.next = &entry.native;
    last_ = &entry;
    ++size_;
  }

  /// Marks the last pending request as signalled. Call this before pushing a request that may stall
  /// on RNR. Otherwise the stall would delay the CQE that completes the earlier requests, and the
  /// peer may be waiting for what their callers do next.
  void signal_last() noexcept { last_->set_signalled(); }

  [[gnu::always_inline]] void request_doorbell(scheduler& here) noexcept { here.defer(doorbell_); }
  void cancel_doorbell() noexcept { doorbell_.cancel(); }

  void set_first_id(std::uint64_t id) noexcept { next_id_ = id; }
  /// The `wr_id` of the oldest pending request or, if there is none, of the next request.
  [[nodiscard]] std::uint64_t first_id() const noexcept {
    return size_ > 0 ? first().native.wr_id : next_id_;
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  /// `first` and `last` require `size() > 0`. The last request's `next` is unspecified.
  [[nodiscard]] Entry& first() const noexcept { return *before_first_.next(); }
  [[nodiscard]] Entry& last() const noexcept { return *last_; }

  void clear() noexcept {
    last_ = &before_first_;
    size_ = 0;
  }

  /// Removes the first `count` requests. `last_taken` must be the last of them.
  void drop_first(std::uint32_t count, const Entry& last_taken) noexcept {
    if (count == size_) return clear();
    link(before_first_, *last_taken.next());
    size_ -= count;
  }

  /// Removes a request that will not be posted.
  void withdraw(Entry& entry) noexcept {
    if constexpr (Entry::is_send) {
      bytes -= entry.length();
      if (is_fetch(entry.kind())) bytes_fetched -= entry.length();
    }
    // The preceding request may now be followed by one that can stall on RNR.
    entry.previous->set_signalled();
    if (&entry == last_) {
      last_ = entry.previous;
    } else {
      link(*entry.previous, *entry.next());
    }
    if (--size_ == 0) cancel_doorbell();
  }

  /// The total bytes of all send-queue requests that were ever pushed and not withdrawn, and the
  /// part of that total that is READs and atomics.
  std::uint64_t bytes = 0;
  std::uint64_t bytes_fetched = 0;

 private:
  /// Receives are posted before sends, because a message, on this connection or another, may make
  /// the peer send immediately.
  static constexpr deferred::order doorbell_order =
      Entry::is_send ? deferred::order::normal : deferred::order::first;

  static void link(Entry& before, Entry& after) noexcept {
    before.native.next = &after.native;
    after.previous = &before;
  }

  /// The reactor's scheduler while the gate is open, and `this` while it is closed. The gate is
  /// open only while the connection is healthy, the peer serves READs, and the work queue is marked
  /// as a changed `memory_user`.
  const void* gate_ = this;
  Entry* last_ = &before_first_;
  std::uint64_t next_id_ = 0;
  std::uint32_t size_ = 0;
  deferred doorbell_;
  /// A sentinel, so that `push` needs no test for an empty list.
  Entry before_first_{};
};

}  // namespace adverb::detail
