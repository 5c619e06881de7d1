#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace adverb::detail {

/// What is known of an element beyond its `ibv_sge`.
struct element_source {
  buffer_hold hold;
  post_error problem = post_error::none;
  /// Its last slice was of memory that the CPU can't touch. Raw values are taken to stay there.
  bool bars_cpu = false;
  /// How much, from its address on, is known to be memory that inlining may copy.
  std::uint64_t cpu_readable_bytes = 0;
};

/// What a prepared work request keeps beside its entry.
struct prepared_step {
  std::uint64_t id = 0;
  /// These four are as of the last time that it was checked. A queue may add to the native flags.
  completion_fields sent{};
  unsigned native_flags = 0;
  bool may_stall = false;
  bool fetches = false;
  send_flags flags = send_flags::none;
  std::vector<ibv_sge> elements;
  std::vector<element_source> sources;
  /// Stands in for `elements` in a run where some of them are empty.
  std::vector<ibv_sge> compacted;
  /// The remote slice, unless a raw address has replaced it.
  std::optional<remote_slice> window;
};

/// Throws `adverb::exception`.
[[noreturn]] void throw_in_flight();
[[noreturn]] void throw_bad_index(std::size_t index, std::size_t size);

/// What the views into a prepared request need of it, whichever queue it is for.
class prepared_base : pinned {
 public:
  [[nodiscard]] bool in_flight() const noexcept {
    return last_state_->stage == entry_stage::in_flight;
  }

  /// Must precede every change that could make the request invalid.
  void begin_edit() {
    if (in_flight()) throw_in_flight();
    repeatable_ = false;
  }

  [[nodiscard]] queue_pair_base& queue_pair() const noexcept { return queue_pair_base::of(owner_); }

 protected:
  explicit prepared_base(counted_ptr<queue_pair_state> owner) noexcept : owner_(std::move(owner)) {}

  counted_ptr<queue_pair_state> owner_;
  const entry_state* last_state_ = nullptr;  ///< Of the last work request of the last run.
  /// It is one work request that has been checked and posted, and not changed since.
  bool repeatable_ = false;
};

/// The storage of a prepared request, which stays in place while its handle moves.
template <class Entry>
class prepared_state : public prepared_base {
 public:
  prepared_state(counted_ptr<queue_pair_state> queue_pair, opcode kind,
                 std::span<const registered_slice> slices);
  /// Ends the connection if the request is in flight.
  ~prepared_state();

  void append(prepared_state& other);
  void set_post_count(std::size_t count);

  /// Checks and submits the chain, or refuses as a stopped operation would.
  result<void> post(bool stopped = false) noexcept;

  /// Posts the request as it was last time, if it needs no new check. Says whether it did.
  [[gnu::always_inline]] bool try_repeat(basic_waiter* awaited_by, scheduler* here) noexcept {
    pending_requests<Entry>& pending = queue_pair().template pending<Entry>();
    Entry& entry = *last_entry_;
    if (!repeatable_ || awaited || entry.state.stage == entry_stage::in_flight ||
        !pending.is_open_to(here)) [[unlikely]] {
      return false;
    }
    const prepared_step& step = *last_step_;
    if constexpr (Entry::is_send) entry.native.send_flags = step.native_flags;
    entry.state = {.stage = entry_stage::in_flight};
    entry.awaited_by = awaited_by;
    if (Entry::is_send && step.may_stall) pending.signal_last();
    pending.push(entry, step.fetches, step.sent.byte_length, *here);
    return true;
  }

  /// Why `completion()` can't wait now, if it can't.
  result<void> check_awaitable() const;

  /// The outcome of the run that has ended.
  [[gnu::always_inline]] result<work_completion> take_outcome() noexcept {
    awaited = outcome_owed = false;
    if (last_entry_->state.stage != entry_stage::succeeded) [[unlikely]] {
      return first_failure();
    }
    return completion_of(*last_entry_, *last_step_);
  }

  /// How a work request ended in the last run, if it succeeded.
  [[nodiscard]] std::optional<work_completion> completion_of(std::size_t index) const noexcept;

  /// The work requests of the last run. The last of them ends last.
  [[nodiscard]] std::span<Entry> run() noexcept { return {entries.data(), last_entry_ + 1}; }

  std::vector<Entry> entries;
  std::vector<prepared_step> steps;
  std::uint32_t post_count = 1;
  /// Set from a `post()` until its outcome has been taken.
  bool outcome_owed = false;
  /// Set while a coroutine is suspended on the request, which outlasts `in_flight` by a moment.
  bool awaited = false;

 private:
  void set_run_length(std::size_t count) noexcept;
  post_error check_step(std::size_t index) noexcept;
  [[gnu::cold]] result<work_completion> first_failure() const;

  static work_completion completion_of(const Entry& entry, const prepared_step& step) noexcept {
    if constexpr (Entry::is_send) {
      return {step.id, step.sent};
    } else {
      return {step.id, entry.received};
    }
  }

  Entry* last_entry_ = nullptr;
  const prepared_step* last_step_ = nullptr;
};

extern template class prepared_state<send_entry>;
extern template class prepared_state<receive_entry>;

void bind_element(const request_rules& rules, opcode kind, registered_slice slice, ibv_sge& element,
                  element_source& source) noexcept;

}  // namespace adverb::detail
