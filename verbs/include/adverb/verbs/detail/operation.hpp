#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <array>
#include <concepts>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace adverb::detail {

/// Room for the elements of `Memory`: one, unless it is a list.
template <class Memory>
inline constexpr std::size_t elements_for =
    std::convertible_to<const Memory&, registered_slice> ? 1 : most_elements;

template <std::size_t Elements>
using slice_list = std::span<const registered_slice, Elements == 1 ? 1 : std::dynamic_extent>;

template <local_memory Memory>
auto as_list(const Memory& memory) noexcept {
  if constexpr (elements_for<Memory> == 1) {
    return std::array<registered_slice, 1>{memory};
  } else {
    return std::span<const registered_slice>{memory};
  }
}

/// Lands a READ or an atomic in the queue pair's own memory.
struct into_scratch {
  std::uint32_t bytes;
};

/// The awaiter of `queue_pair::send`, `recv` and their kin. It is its own request, so it lives in
/// the frame of the coroutine that awaits it, and any number can wait without an allocation.
template <class Entry, std::size_t Elements, class Value = work_completion>
class [[nodiscard]] operation final : public waiter {
 public:
  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner,
                                   const request_rules& rules, slice_list<Elements> slices) noexcept
      : owner_(owner) {
    const list_summary list = bind_all(rules, opcode::recv, slices);
    refuse(seal(rules, entry_, list));
  }

  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner,
                                   const request_rules& rules, const send_header& header,
                                   slice_list<Elements> slices) noexcept
      : owner_(owner) {
    finish(rules, header, bind_all(rules, header.kind, slices));
  }

  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner,
                                   const request_rules& rules, const send_header& header,
                                   into_scratch target) noexcept
      : owner_(owner) {
    entry_.uses_scratch = true;
    elements_[0] = {};
    finish(rules, header, {.bytes = target.bytes, .elements = 1});
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  bool await_suspend(std::coroutine_handle<Promise> coroutine,
                     std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    // Only now has the awaiter stopped moving.
    entry_.native.sg_list = elements_.data();
    request_.rewind();
    request_.entries = &entry_;
    request_.awaited_by = this;
    const bool queued = submit(owner_, request_, stop.requested() ? refusal::stopped : refusal_);
    return queued ? suspend(coroutine, stop, where) : proceed(coroutine);
  }

  result<Value> await_resume() const noexcept {
    if (request_.failure) [[unlikely]] {
      return *request_.failure;
    }
    if constexpr (std::same_as<Value, work_completion>) {
      return work_completion{entry_.completion};
    } else if constexpr (std::is_void_v<Value>) {
      return {};
    } else {
      return entry_.fetched;
    }
  }

 private:
  void on_stop() noexcept override { stop(owner_, request_); }
  void report(const survey& above) const override {
    report_as(activity_of(owner_, entry_.completion.opcode), above);
  }

  /// Keeps the first refusal.
  void refuse(refusal found) noexcept {
    if (refusal_ == refusal::none) refusal_ = found;
  }

  [[gnu::always_inline]] list_summary bind_all(const request_rules& rules, opcode kind,
                                               slice_list<Elements> slices) noexcept {
    list_summary list;
    elements_[0] = {};
    for (const registered_slice& slice : slices) {
      if (slice.size() == 0) continue;
      if (list.elements < Elements) {
        refuse(bind(rules, kind, slice, elements_[list.elements]));
        holds_[list.elements] = buffer_hold{origin_of(slice).cell};
      }
      list = {list.bytes + slice.size(), list.elements + 1,
              list.cpu_readable && cpu_can_read(slice)};
    }
    return list;
  }

  [[gnu::always_inline]] void finish(const request_rules& rules, const send_header& header,
                                     const list_summary& list) noexcept {
    write_header(entry_, header);
    if (!header.remote.valid()) refuse(refusal::invalid_remote_slice);
    refuse(seal(rules, entry_, header.flags, list));
    if (is_one_sided(header.kind) && header.remote.size() != list.bytes) {
      refuse(is_atomic(header.kind) ? refusal::bad_atomic_size : refusal::lengths_differ);
    }
  }

  counted_ptr<queue_pair_state> owner_;
  request<Entry> request_;
  Entry entry_;
  std::array<ibv_sge, Elements> elements_;
  std::array<buffer_hold, Elements> holds_;
  refusal refusal_ = refusal::none;
};

template <class Memory>
using send_operation = operation<send_entry, elements_for<Memory>>;
template <class Memory>
using receive_operation = operation<receive_entry, elements_for<Memory>>;
using atomic_operation = operation<send_entry, 1, std::uint64_t>;
using flush_operation = operation<send_entry, 1, void>;

}  // namespace adverb::detail
