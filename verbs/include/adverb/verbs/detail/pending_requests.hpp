#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/detail/opcodes.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <cstdint>

namespace adverb::detail {

/// The work requests of one queue that wait for the doorbell, or for room in the device's queue.
template <class Entry>
class pending_requests : pinned {
 public:
  explicit pending_requests(callback<> post) noexcept : doorbell_(post, doorbell_order) {}

  /// The one test of the connection that an awaiter makes before it calls `push`. While the gate is
  /// closed, or on another thread, the request must go through `submit`, which may open it again.
  [[nodiscard]] bool is_open_to(const scheduler* here) const noexcept { return gate_ == here; }
  void open_gate() noexcept { gate_ = &scheduler::current(); }
  void close_gate() noexcept { gate_ = this; }

  /// Queues `entry`, whose SGEs add up to `length`, for this turn's doorbell. `fetches` is
  /// for a READ or an atomic.
  [[gnu::always_inline]] void push(Entry& entry, bool fetches, std::uint32_t length,
                                   scheduler& here) noexcept {
    append(entry, fetches, length);
    request_doorbell(here);
  }

  /// The same for a caller that rings the doorbell itself.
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

  /// To precede the `push` of a request that may stall on RNR, which would delay the CQE that
  /// covers the requests before it. The peer may be waiting for what their callers do next.
  void signal_last() noexcept { last_->set_signalled(); }

  [[gnu::always_inline]] void request_doorbell(scheduler& here) noexcept { here.defer(doorbell_); }
  void cancel_doorbell() noexcept { doorbell_.cancel(); }

  void set_first_id(std::uint64_t id) noexcept { next_id_ = id; }
  /// That of the oldest request, or else of the next one to come.
  [[nodiscard]] std::uint64_t first_id() const noexcept {
    return size_ > 0 ? first().native.wr_id : next_id_;
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  /// These need a `size()` above 0. The last one's `next` is undefined.
  [[nodiscard]] Entry& first() const noexcept { return *before_first_.next(); }
  [[nodiscard]] Entry& last() const noexcept { return *last_; }

  void clear() noexcept {
    last_ = &before_first_;
    size_ = 0;
  }

  /// Takes the first `count` out, of which `last_taken` is the last.
  void drop_first(std::uint32_t count, const Entry& last_taken) noexcept {
    if (count == size_) return clear();
    link(before_first_, *last_taken.next());
    size_ -= count;
  }

  /// Takes out a request that is not to be posted.
  void withdraw(Entry& entry) noexcept {
    if constexpr (Entry::is_send) {
      bytes -= entry.length();
      if (is_fetch(entry.kind())) bytes_fetched -= entry.length();
    }
    // It may have stood between the one before it and one that can stall on RNR.
    entry.previous->set_signalled();
    if (&entry == last_) {
      last_ = entry.previous;
    } else {
      link(*entry.previous, *entry.next());
    }
    if (--size_ == 0) cancel_doorbell();
  }

  /// Of all the sends that were pushed and not withdrawn, and of the READs and atomics among them.
  std::uint64_t bytes = 0;
  std::uint64_t bytes_fetched = 0;

 private:
  /// Receives ring first: a message, on this connection or another, may make the peer send at once.
  static constexpr deferred::order doorbell_order =
      Entry::is_send ? deferred::order::normal : deferred::order::first;

  static void link(Entry& before, Entry& after) noexcept {
    before.native.next = &after.native;
    after.previous = &before;
  }

  /// The reactor's scheduler while the gate is open, and `this` while it is closed. It is open only
  /// while the connection is healthy, its peer serves READs, and the queue is marked as a changed
  /// `memory_user`.
  const void* gate_ = this;
  Entry* last_ = &before_first_;
  std::uint64_t next_id_ = 0;
  std::uint32_t size_ = 0;
  deferred doorbell_;
  /// Not a request. It spares `push` a test for an empty list.
  Entry before_first_{};
};

}  // namespace adverb::detail
