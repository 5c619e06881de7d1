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

// Fields that a designated initializer leaves out are meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace adverb::detail {

/// What a prepared request knows about an SGE in addition to its `ibv_sge`.
struct element_source {
  buffer_hold hold;
  post_error problem = post_error::none;
  /// The last slice assigned to the SGE was memory that the CPU can't access. An address or length
  /// that is set directly afterwards is assumed to refer to such memory too.
  bool bars_cpu = false;
  /// How many bytes from the SGE's address are known to be readable by the CPU, and so may be sent
  /// inline.
  std::uint64_t cpu_readable_bytes = 0;
};

/// What a prepared request stores for each of its work requests, in addition to the `work_entry`.
struct prepared_step {
  std::uint64_t id = 0;
  /// The next four members are set when the request is checked. The flags are saved because the
  /// work queue may add to those in the `ibv_send_wr`.
  completion_fields sent{};
  unsigned native_flags = 0;
  bool may_stall = false;
  bool fetches = false;
  send_flags flags = send_flags::none;
  std::vector<ibv_sge> elements;
  std::vector<element_source> sources;
  /// Posted instead of `elements` when some of the SGEs are empty.
  std::vector<ibv_sge> compacted;
  /// The remote slice, unless a raw address has replaced it.
  std::optional<remote_slice> window;
};

/// These throw `adverb::exception`.
[[noreturn]] void throw_in_flight();
[[noreturn]] void throw_bad_index(std::size_t index, std::size_t size);

/// The part of a prepared request that its work request and SGE views use. It is the same for sends
/// and receives. A "run" is one posting of the request.
class prepared_base : pinned {
 public:
  [[nodiscard]] bool in_flight() const noexcept {
    return last_state_->stage == entry_stage::in_flight;
  }

  /// Call this before any change that could make the request invalid. Throws if the request is in
  /// flight.
  void begin_edit() {
    if (in_flight()) throw_in_flight();
    repeatable_ = false;
  }

  [[nodiscard]] queue_pair_base& queue_pair() const noexcept { return queue_pair_base::of(owner_); }

 protected:
  explicit prepared_base(counted_ptr<queue_pair_state> owner) noexcept : owner_(std::move(owner)) {}

  counted_ptr<queue_pair_state> owner_;
  const entry_state* last_state_ = nullptr;  ///< Of the last work request of the latest run.
  /// The request is a single work request that has been checked and posted, and has not changed
  /// since.
  bool repeatable_ = false;
};

/// The state of a prepared request. It keeps its address when the request's handle is moved.
template <class Entry>
class prepared_state : public prepared_base {
 public:
  prepared_state(counted_ptr<queue_pair_state> queue_pair, opcode kind,
                 std::span<const registered_slice> slices);
  /// Ends the connection if the request is in flight.
  ~prepared_state();

  void append(prepared_state& other);
  void set_post_count(std::size_t count);

  /// Checks and submits the chain. If `stopped` is true, fails as a cancelled operation does.
  result<void> post(bool stopped = false) noexcept;

  /// The fast path: queues the request exactly as last time, if it needs no new check. Returns true
  /// if it was queued.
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

  /// Returns the error for `completion()` if the request can't be awaited now.
  result<void> check_awaitable() const;

  /// Returns the outcome of the run that has just ended.
  [[gnu::always_inline]] result<work_completion> take_outcome() noexcept {
    awaited = outcome_owed = false;
    if (last_entry_->state.stage != entry_stage::succeeded) [[unlikely]] {
      return first_failure();
    }
    return completion_of(*last_entry_, *last_step_);
  }

  /// The completion of the work request at `index` in the latest run, if that request succeeded.
  [[nodiscard]] std::optional<work_completion> completion_of(std::size_t index) const noexcept;

  /// The work requests of the latest run. The last one is the last to complete.
  [[nodiscard]] std::span<Entry> run() noexcept { return {entries.data(), last_entry_ + 1}; }

  std::vector<Entry> entries;
  std::vector<prepared_step> steps;
  std::uint32_t post_count = 1;
  /// Set from a `post()` until its outcome has been taken.
  bool outcome_owed = false;
  /// Set while a coroutine is suspended on the request. It stays set after `in_flight` becomes
  /// false, until the coroutine resumes.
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

#pragma GCC diagnostic pop
