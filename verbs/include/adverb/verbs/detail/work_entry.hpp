#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

// Fields that a designated initializer leaves out are meant to be zero.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace adverb::detail {

/// Why a work request was not posted to the device.
enum class post_error : std::uint8_t {
  none,
  stopped,
  not_established,
  connection_ending,
  foreign_memory,
  not_a_read_target,
  read_only_target,
  unreachable_memory,
  receive_needs_cpu,
  inlining_needs_cpu,
  no_scratch,
  too_many_elements,
  too_many_read_elements,
  too_long,
  too_long_to_inline,
  not_inlinable,
  invalid_remote_slice,
  lengths_differ,
  bad_atomic_size,
  misaligned_atomic,
  no_immediate_data,
  no_remote_invalidation,
  no_atomics,
  no_fenced_reads,
  peer_serves_no_reads,
  receives_are_shared,
};

enum class entry_stage : std::uint8_t { idle, in_flight, succeeded, failed };

/// The progress of a work request. It is small enough to be set by one store. It holds no `error`,
/// which is built from these fields only when it is needed.
struct entry_state {
  entry_stage stage;
  /// What is wrong with the awaiter's arguments. It persists if the awaiter is awaited again.
  post_error invalid;
  post_error not_posted;
  completion_status status : 5;
  /// The request was cancelled after it had been posted.
  bool stopping : 1;
  /// The request's CQE arrived before that of an earlier request.
  bool overtook : 1;
  /// The work queue points the request's only SGE at scratch memory when it posts the request.
  bool uses_scratch : 1;
};

/// A work request and its state, from submission to completion. Its owner must not move it during
/// that time. An awaiter has one entry, and a prepared request has one for each work request of its
/// chain.
///
/// Most members start out uninitialized, since zeroing them would cost more than filling them in.
template <class Native>
struct work_entry {
  static constexpr bool is_send = std::is_same_v<Native, ibv_send_wr>;
  struct nothing {};

  /// Entries are linked through `native.next`, so a list of entries can be posted as a chain.
  [[nodiscard]] work_entry* next() const noexcept {
    static_assert(offsetof(work_entry, native) == 0);
    return reinterpret_cast<work_entry*>(native.next);
  }

  [[nodiscard]] opcode kind() const noexcept {
    if constexpr (is_send) return static_cast<opcode>(native.opcode);
    return opcode::recv;
  }

  [[nodiscard]] bool is_signalled() const noexcept {
    if constexpr (is_send) return (native.send_flags & IBV_SEND_SIGNALED) != 0;
    return true;
  }

  void set_signalled() noexcept {
    if constexpr (is_send) native.send_flags |= IBV_SEND_SIGNALED;
  }

  [[nodiscard]] std::span<const ibv_sge> elements() const noexcept {
    return {native.sg_list, static_cast<std::size_t>(native.num_sge)};
  }

  [[nodiscard]] std::uint32_t length() const noexcept {
    std::uint32_t sum = 0;
    for (const ibv_sge& element : elements()) sum += element.length;
    return sum;
  }

  /// Returns the completion of a request that has succeeded. A send's completion is built from the
  /// work request, because most sends have no CQE, and not every device reports their length.
  [[nodiscard, gnu::always_inline]] work_completion completion(
      std::uint64_t id, std::uint32_t posted_length,
      std::uint32_t queue_pair_number) const noexcept {
    if constexpr (is_send) {
      return {id,
              {.opcode_and_status = static_cast<std::uint32_t>(native.opcode),
               .byte_length = posted_length,
               .queue_pair_number = queue_pair_number}};
    } else {
      return {id, received};
    }
  }

  /// Records the outcome, and wakes the waiting coroutine or calls `on_end`.
  void finish(entry_stage outcome) noexcept {
    state.stage = outcome;
    if (awaited_by != nullptr) return awaited_by->wake();
    if (on_end != nullptr) (*on_end)();
  }

  Native native;
  work_entry* previous;  ///< Valid until the request is posted.
  basic_waiter* awaited_by;
  const callback<>* on_end;  ///< May be null. Used only if `awaited_by` is null.
  entry_state state;
  std::uint32_t vendor_error;  ///< Valid if `state.status` is not success.
  [[no_unique_address]] std::conditional_t<is_send, nothing, completion_fields> received;
};

using send_entry = work_entry<ibv_send_wr>;
using receive_entry = work_entry<ibv_recv_wr>;

}  // namespace adverb::detail

#pragma GCC diagnostic pop
