#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/queue_pair_base.hpp>
#include <adverb/verbs/detail/work_entry.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <array>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

// Fields that a designated initializer leaves out are meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace adverb::detail {

/// How many SGEs to reserve for `Memory`: one for a slice, and the maximum for a list.
template <class Memory>
inline constexpr std::size_t elements_for =
    std::convertible_to<const Memory&, registered_slice> ? 1 : most_elements;

template <local_memory Memory>
auto as_list(const Memory& memory) noexcept {
  if constexpr (elements_for<Memory> == 1) {
    return std::array<registered_slice, 1>{memory};
  } else {
    return std::span<const registered_slice>{memory};
  }
}

/// A work request, and the coroutine that waits for it.
template <class Entry>
class entry_waiter final : public basic_waiter {
 public:
  explicit entry_waiter(queue_pair_base& its_owner) noexcept : owner(&its_owner) {}

  using basic_waiter::suspend;

  /// The slow path of `await_suspend`, for a request that is invalid, cancelled or awaited again,
  /// or whose queue's gate is closed.
  template <class Promise>
  [[gnu::noinline]] bool submit(std::coroutine_handle<Promise> coroutine,
                                std::source_location where) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    const post_error invalid = entry.state.invalid;
    entry.state = {.invalid = invalid};
    const bool queued =
        owner->submit({&entry, 1}, stop.requested() ? post_error::stopped : invalid);
    return queued ? suspend(coroutine, stop, where) : proceed(coroutine);
  }

  Entry entry;
  queue_pair_base* owner;

 private:
  void on_stop() noexcept override { owner->stop({&entry, 1}); }
  void report(const wait_report& above) const override {
    report_as(owner->describe(entry.kind()), above);
  }
};

/// The awaiter of `queue_pair::send`, `recv`, `read`, `write` and their variants. `co_await`
/// returns `result<work_completion>`. The awaiter contains the work request, which therefore lives
/// in the awaiting coroutine's frame, so any number of operations can wait without an allocation.
///
/// A valid request with one slice, on a healthy connection, is built and queued entirely inline.
/// All other cases call the out-of-line `lay_out_any` or `entry_waiter::submit`.
template <class Entry, std::size_t Elements>
class [[nodiscard]] operation {
 public:
  /// `remote` is null unless the operation is one-sided.
  template <class Memory>
  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner, opcode kind,
                                   const Memory& memory, const remote_slice* remote = nullptr,
                                   send_flags flags = send_flags::none,
                                   std::uint32_t immediate = 0) noexcept
      : wait_(queue_pair_base::of(owner)) {
    const request_rules& rules = wait_.owner->rules();
    wait_.owner->add_reference();
    if constexpr (Elements == 1) {
      registered_slice slice = memory;  // Not const, or g++ 12 keeps it on the stack.
      holds_[0].start(origin_of(slice).cell);
      if (try_lay_out_plain(rules, kind, slice, remote, flags, immediate, wait_.entry,
                            elements_[0])) [[likely]] {
        wait_.entry.state = fresh;
        return;
      }
    }
    wait_.entry.state = {.invalid = lay_out_any(kind, memory, remote, flags, immediate)};
  }

  operation(operation&& other) noexcept
      : wait_(std::move(other.wait_)), elements_(other.elements_), holds_(std::move(other.holds_)) {
    wait_.owner->add_reference();
  }

  [[gnu::always_inline]] ~operation() {
    wait_.expect_idle();
    wait_.owner->drop_reference();
  }

  /// Whether the request passed the checks of its arguments.
  [[nodiscard]] bool is_valid() const noexcept {
    return wait_.entry.state.invalid == post_error::none;
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) noexcept {
    const opcode kind = wait_.entry.kind();
    // The awaiter may have been moved until now, so pointers into it can't be set earlier.
    wait_.entry.native.sg_list = elements_.data();
    wait_.entry.awaited_by = &wait_;
    const bool is_fresh = wait_.entry.state.stage == fresh.stage;
    pending_requests<Entry>& pending = wait_.owner->template pending<Entry>();
    stop_state& stop = stop_state_of(coroutine);
    scheduler* const here = scheduler::of_this_thread();
    if (!is_fresh || stop.requested() || !pending.is_open_to(here)) [[unlikely]] {
      return wait_.submit(coroutine, where);
    }
    const std::uint32_t bytes = length();
    if (needs_receive(kind)) pending.signal_last();
    wait_.suspend(coroutine, stop, where, *here);
    pending.push(wait_.entry, is_fetch(kind), bytes, *here);
    return true;
  }

  [[gnu::always_inline]] result<work_completion> await_resume() const noexcept {
    if (wait_.entry.state.stage != entry_stage::succeeded) [[unlikely]] {
      return wait_.owner->failure_of(wait_.entry);
    }
    return wait_.entry.completion(0, length(), wait_.owner->number());
  }

 private:
  /// The state of a fast-path request that has never been awaited. It is set to `in_flight` in
  /// advance, which saves a store in `await_suspend`. No other code sees the state before then.
  static constexpr entry_state fresh{.stage = entry_stage::in_flight};

  [[nodiscard]] std::uint32_t length() const noexcept {
    return Elements == 1 ? elements_[0].length : wait_.entry.length();
  }

  template <class Memory>
  [[gnu::noinline]] post_error lay_out_any(opcode kind, const Memory& memory,
                                           const remote_slice* remote, send_flags flags,
                                           std::uint32_t immediate) noexcept {
    const auto slices = as_list(memory);
    const post_error problem =
        lay_out(wait_.owner->rules(),
                {kind, flags, remote != nullptr ? *remote : remote_slice{}, immediate}, slices,
                wait_.entry, elements_);
    if constexpr (Elements == 1) return problem;
    auto hold = holds_.begin();
    for (const registered_slice& slice : slices) {
      if (slice.size() > 0 && hold != holds_.end()) hold++->start(origin_of(slice).cell);
    }
    return problem;
  }

  entry_waiter<Entry> wait_;
  std::array<ibv_sge, Elements> elements_;
  std::array<buffer_hold, Elements> holds_;
};

/// All opcodes of a queue share one awaiter type, so that a program can choose among them with
/// `?:`.
template <class Memory>
using send_operation = operation<send_entry, elements_for<Memory>>;
template <class Memory>
using receive_operation = operation<receive_entry, elements_for<Memory>>;

}  // namespace adverb::detail

#pragma GCC diagnostic pop
