#pragma once

#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/request.hpp>
#include <adverb/verbs/detail/send_queue.hpp>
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
using slice_list =
    std::conditional_t<Elements == 1, registered_slice, std::span<const registered_slice>>;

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
                                   const request_rules& rules,
                                   const slice_list<Elements>& slices) noexcept
      : owner_(owner) {
    list_summary list;
    refusal_ = bind_all(rules, opcode::recv, slices, list);
    if (refusal_ == refusal::none) refusal_ = seal(rules, entry_, list);
  }

  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner,
                                   const request_rules& rules, const send_header& header,
                                   const slice_list<Elements>& slices) noexcept
      : owner_(owner) {
    write_header(entry_, header);
    list_summary list;
    const refusal unbound = bind_all(rules, header.kind, slices, list);
    refusal_ = unbound != refusal::none ? unbound : check_and_seal(rules, header, list);
  }

  [[gnu::always_inline]] operation(const counted_ptr<queue_pair_state>& owner,
                                   const request_rules& rules, const send_header& header,
                                   into_scratch target) noexcept
      : owner_(owner) {
    write_header(entry_, header);
    entry_.uses_scratch = true;
    elements_[0] = {};
    refusal_ = check_and_seal(rules, header, {.bytes = target.bytes, .elements = 1});
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class Promise>
  [[gnu::always_inline]] bool await_suspend(
      std::coroutine_handle<Promise> coroutine,
      std::source_location where = std::source_location::current()) noexcept {
    stop_state& stop = stop_state_of(coroutine);
    // Only now has the awaiter stopped moving.
    entry_.native.sg_list = elements_.data();
    request_.rewind();
    request_.entries = &entry_;
    request_.awaited_by = this;
    if constexpr (std::same_as<Entry, send_entry> && std::same_as<Value, work_completion>) {
      if (auto& port = owner_.template as<send_port>();
          refusal_ == refusal::none && !stop.requested() && port.takes(entry_)) [[likely]] {
        port.enqueue(request_, entry_);
        return suspend(coroutine, stop, where);
      }
    }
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
  void report(const wait_report& above) const override {
    report_as(activity_of(owner_, entry_.completion.opcode), above);
  }

  [[gnu::always_inline]] refusal bind_all(const request_rules& rules, opcode kind,
                                          const registered_slice& slice,
                                          list_summary& list) noexcept {
    if (slice.size() == 0) [[unlikely]] {
      if (list.elements == 0) elements_[0] = {};
      return refusal::none;
    }
    const std::uint32_t index = list.elements;
    if (index == Elements) return refusal::too_many_elements;
    list = {list.bytes + slice.size(), index + 1, list.cpu_readable && cpu_can_read(slice)};
    holds_[index] = buffer_hold{origin_of(slice).cell};
    return bind(rules, kind, slice, elements_[index]);
  }

  refusal bind_all(const request_rules& rules, opcode kind,
                   std::span<const registered_slice> slices, list_summary& list) noexcept {
    elements_[0] = {};
    for (const registered_slice& slice : slices) {
      if (const refusal found = bind_all(rules, kind, slice, list); found != refusal::none)
        return found;
    }
    return refusal::none;
  }

  [[gnu::always_inline]] refusal check_and_seal(const request_rules& rules,
                                                const send_header& header,
                                                const list_summary& list) noexcept {
    if (!header.remote.valid()) [[unlikely]] {
      return refusal::invalid_remote_slice;
    }
    const refusal found = seal(rules, entry_, header.flags, list);
    if (found != refusal::none || !is_one_sided(header.kind) || header.remote.size() == list.bytes)
        [[likely]] {
      return found;
    }
    return is_atomic(header.kind) ? refusal::bad_atomic_size : refusal::lengths_differ;
  }

  counted_ptr<queue_pair_state> owner_;
  request<Entry> request_;
  Entry entry_;
  std::array<ibv_sge, Elements> elements_;
  std::array<buffer_hold, Elements> holds_;
  refusal refusal_;
};

template <class Memory>
using send_operation = operation<send_entry, elements_for<Memory>>;
template <class Memory>
using receive_operation = operation<receive_entry, elements_for<Memory>>;
using atomic_operation = operation<send_entry, 1, std::uint64_t>;
using flush_operation = operation<send_entry, 1, void>;

}  // namespace adverb::detail
