#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/detail/waiter.hpp>
#include <adverb/runtime/error.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

namespace adverb::detail {

class queue_pair_state;

template <class Entry>
struct request;

/// One work request: what the device is given, and what will be said of it afterwards.
///
/// Most of it starts out undefined, since clearing it would cost more than filling it in. The queue
/// writes `wr_id`, `next` and the three fields after `completion`.
struct send_entry {
  [[nodiscard]] bool is_signalled() const noexcept {
    return (native.send_flags & IBV_SEND_SIGNALED) != 0;
  }
  void set_signalled() noexcept { native.send_flags |= IBV_SEND_SIGNALED; }

  ibv_send_wr native;
  completion_record completion;
  request<send_entry>* owner;
  send_entry* previous;
  bool reported;
  /// It needs a receive at the peer, which may not be there yet.
  bool may_wait;
  /// The queue supplies the one element, and copies what the device put there to `fetched`.
  bool uses_scratch = false;
  std::uint64_t fetched;
};

struct receive_entry {
  [[nodiscard]] bool is_signalled() const noexcept { return true; }
  void set_signalled() const noexcept {}

  ibv_recv_wr native;
  completion_record completion;
  request<receive_entry>* owner;
  receive_entry* previous;
  bool reported;
};

/// Why a request is not handed to the device.
enum class refusal : std::uint8_t {
  none,
  stopped,
  foreign_memory,
  not_a_read_target,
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
  no_atomics,
  no_fenced_reads,
  peer_serves_no_reads,
  receives_are_shared,
};

/// A chain of work requests on its way through a work queue. Nothing is posted in any other way:
/// a prepared request keeps one for many runs, and an awaited operation has one in its awaiter.
template <class Entry>
struct request {
  /// Forgets the last run.
  void rewind() noexcept {
    retired = 0;
    failure.reset();
  }

  Entry* entries = nullptr;
  std::uint32_t count = 1;
  std::uint32_t retired = 0;
  bool in_flight = false;
  bool stopping = false;
  waiter* awaited_by = nullptr;
  const callback<>* on_end = nullptr;  ///< For a request that no coroutine awaits.
  std::optional<error> failure;
};

/// Queues `work` for this turn's doorbell. If `why_not` is a refusal, or the connection can't take
/// it, records the failure in `work` instead, and returns false.
bool submit(const counted_ptr<queue_pair_state>& owner, request<send_entry>& work,
            refusal why_not) noexcept;
bool submit(const counted_ptr<queue_pair_state>& owner, request<receive_entry>& work,
            refusal why_not) noexcept;

/// How `reactor::outstanding` lists a request.
activity activity_of(const counted_ptr<queue_pair_state>& owner, opcode kind) noexcept;

/// Brings a request in flight to an end as soon as its buffers are safe.
void stop(const counted_ptr<queue_pair_state>& owner, request<send_entry>& work) noexcept;
void stop(const counted_ptr<queue_pair_state>& owner, request<receive_entry>& work) noexcept;

}  // namespace adverb::detail
