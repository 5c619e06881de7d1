#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

namespace adverb::detail {

/// The work requests of one queue that the device has, oldest first. They end in that order.
///
/// A CQE also covers the unsignalled requests before it, but never a signalled one: on iWARP it may
/// have overtaken a READ, or a WRITE that is still being sent from its buffer.
template <class Entry>
class posted_requests : pinned {
 public:
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  /// Or null.
  [[nodiscard]] Entry* oldest() const noexcept { return oldest_; }
  [[nodiscard]] bool any_overtook() const noexcept { return overtakers_ > 0; }

  [[nodiscard]] bool contains(std::uint64_t id) const noexcept {
    return oldest_ != nullptr &&
           id - oldest_->native.wr_id <= newest_->native.wr_id - oldest_->native.wr_id;
  }

  /// Ends the chain at `last`, and adds it.
  void add(Entry& first, Entry& last, std::uint32_t count) noexcept {
    last.native.next = nullptr;
    if (size_ == 0) [[likely]] {
      oldest_ = &first;
    } else {
      newest_->native.next = &first.native;
    }
    newest_ = &last;
    size_ += count;
  }

  /// Whether `cqe` is the common case, which the next three are for.
  [[nodiscard]] bool is_success_of_oldest(const ibv_wc& cqe) const noexcept {
    return oldest_ != nullptr && oldest_->native.wr_id == cqe.wr_id && cqe.status == IBV_WC_SUCCESS;
  }

  /// If no coroutine awaits it.
  [[gnu::always_inline]] void call_back_oldest(const ibv_wc& cqe) noexcept {
    Entry& entry = *oldest_;
    record(entry, cqe, bytes_received);
    pop_succeeded(entry);
    if (entry.on_end != nullptr) (*entry.on_end)();
  }

  [[gnu::always_inline]] void wake_oldest(const ibv_wc& cqe) noexcept {
    Entry& entry = *oldest_;
    basic_waiter& sleeper = *entry.awaited_by;
    record(entry, cqe, bytes_received);
    pop_succeeded(entry);
    scheduler::batch ready{scheduler_};
    sleeper.wake_into(ready);
  }

  /// The same for as long as CQEs are of that kind, as the first is. Gives how many are left.
  [[gnu::always_inline]] std::size_t wake_several(std::span<const ibv_wc> cqes) noexcept {
    scheduler::batch ready{scheduler_};
    const ibv_wc* const end = cqes.data() + std::min<std::size_t>(cqes.size(), size_);
    const ibv_wc* cqe = cqes.data();
    Entry* entry = oldest_;
    std::uint64_t bytes = bytes_received;
    do {
      // One test at a time, so that g++ lays the loop out as one straight line.
      if (entry->native.wr_id != cqe->wr_id) [[unlikely]]
        break;
      if (cqe->status != IBV_WC_SUCCESS) [[unlikely]]
        break;
      if (entry->awaited_by == nullptr) [[unlikely]]
        break;
      entry->awaited_by->wake_into(ready);
      entry->state.stage = entry_stage::succeeded;
      record(*entry, *cqe, bytes);
      entry = entry->next();
    } while (++cqe != end);
    const auto taken = static_cast<std::uint32_t>(cqe - cqes.data());
    oldest_ = entry;
    size_ -= taken;
    bytes_received = bytes;
    return cqes.size() - taken;
  }

  /// Any CQE of a success.
  void take_success(const ibv_wc& cqe) noexcept {
    Entry* const entry = reach(cqe.wr_id);
    if (entry == nullptr) return;
    record(*entry, cqe, bytes_received);
    if (entry == oldest_) {
      retire_oldest();
    } else {
      entry->state.overtook = true;
      ++overtakers_;
    }
    while (overtakers_ > 0 && (oldest_->state.overtook || !oldest_->is_signalled())) {
      if (oldest_->state.overtook) --overtakers_;
      retire_oldest();
    }
  }

  /// A CQE of a failure other than a flush. Gives its request, which stays here, or null.
  const Entry* take_failure(const ibv_wc& cqe) noexcept {
    Entry* const entry = reach(cqe.wr_id);
    if (entry == nullptr) return nullptr;
    // Nothing else in a failed CQE is defined.
    entry->state.status = static_cast<completion_status>(cqe.status);
    entry->vendor_error = cqe.vendor_err;
    entry->set_signalled();
    return entry;
  }

  /// The device must have let go of them.
  void fail_all() noexcept {
    size_ = overtakers_ = 0;
    while (oldest_ != nullptr) std::exchange(oldest_, oldest_->next())->finish(entry_stage::failed);
  }

  std::uint64_t bytes_received = 0;

 private:
  static void record(Entry& entry, const ibv_wc& cqe, std::uint64_t& bytes) noexcept {
    if constexpr (!Entry::is_send) {
      entry.received.copy_from(cqe);
      bytes += cqe.byte_len;
    }
  }

  [[gnu::always_inline]] void pop_succeeded(Entry& oldest) noexcept {
    oldest.state.stage = entry_stage::succeeded;
    oldest_ = oldest.next();
    --size_;
  }

  [[gnu::always_inline]] void retire_oldest() noexcept {
    Entry& entry = *oldest_;
    pop_succeeded(entry);
    if (entry.awaited_by != nullptr) [[likely]] {
      scheduler::batch ready{scheduler_};
      entry.awaited_by->wake_into(ready);
    } else if (entry.on_end != nullptr) {
      (*entry.on_end)();
    }
  }

  static bool is_covered(const Entry& entry, std::uint64_t by_id) noexcept {
    return !entry.is_signalled() && entry.native.wr_id != by_id;
  }

  /// `retire_oldest` for a run of covered requests that coroutines await. It makes no call, so the
  /// ends of both lists can stay in registers.
  void wake_covered(std::uint64_t by_id) noexcept {
    scheduler::batch ready{scheduler_};
    Entry* entry = oldest_;
    std::uint32_t left = size_;
    for (; is_covered(*entry, by_id) && entry->awaited_by != nullptr; entry = entry->next()) {
      entry->awaited_by->wake_into(ready);
      entry->state.stage = entry_stage::succeeded;
      --left;
    }
    oldest_ = entry;
    size_ = left;
  }

  /// Retires the unsignalled requests up to the one with this id, and gives that, or null.
  [[gnu::always_inline]] Entry* reach(std::uint64_t id) noexcept {
    if (!contains(id)) return nullptr;
    // This ends, as the last of each chain is signalled.
    while (is_covered(*oldest_, id)) {
      if (oldest_->awaited_by != nullptr) {
        wake_covered(id);
      } else {
        retire_oldest();
      }
    }
    Entry* entry = oldest_;
    while (entry != nullptr && entry->native.wr_id != id) entry = entry->next();
    return entry;
  }

  Entry* oldest_ = nullptr;
  Entry* newest_ = nullptr;  ///< Valid while there is an oldest.
  scheduler& scheduler_ = scheduler::current();
  std::uint32_t size_ = 0;
  std::uint32_t overtakers_ = 0;
};

}  // namespace adverb::detail
