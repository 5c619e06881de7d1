#pragma once

#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/pending_requests.hpp>
#include <adverb/verbs/detail/work_entry.hpp>

#include <cstdint>
#include <span>

namespace adverb::detail {

class queue_pair_state;

/// The part of `queue_pair_state` that awaiters use inline, with virtual functions for the rest.
class queue_pair_base : public counted {
 public:
  static queue_pair_base& of(const counted_ptr<queue_pair_state>& state) noexcept {
    return state.as<queue_pair_base>();
  }

  template <class Entry>
  [[nodiscard]] pending_requests<Entry>& pending() noexcept {
    if constexpr (Entry::is_send) {
      return sends_;
    } else {
      return receives_;
    }
  }

  [[nodiscard]] const request_rules& rules() const noexcept { return rules_; }
  [[nodiscard]] std::uint32_t number() const noexcept { return number_; }

  /// Queues a chain for this reactor iteration's doorbell. If `why_not` is an error, or the
  /// connection can't accept the chain, it instead marks the first entry as failed and returns
  /// false, without waking a coroutine or calling a callback.
  virtual bool submit(std::span<send_entry> chain, post_error why_not) noexcept = 0;
  virtual bool submit(std::span<receive_entry> chain, post_error why_not) noexcept = 0;
  /// Call this before submitting an entry that has `uses_scratch` set.
  virtual result<void> provide_scratch() = 0;

  /// Cancels a chain that is in flight. The chain ends as soon as the device no longer accesses its
  /// buffers.
  virtual void stop(std::span<send_entry> chain) noexcept = 0;
  virtual void stop(std::span<receive_entry> chain) noexcept = 0;

  struct failed_request {
    entry_state state;
    opcode kind;
    std::uint64_t id;
    std::uint32_t length;
    std::uint32_t vendor_error;
  };
  [[nodiscard]] virtual error explain_failure(const failed_request& failed) const = 0;

  /// Builds the error that the caller of a failed work request receives.
  template <class Entry>
  [[nodiscard, gnu::cold, gnu::noinline]] result<work_completion> failure_of(
      const Entry& failed, std::uint64_t id = 0) const {
    const bool posted = failed.state.not_posted == post_error::none;
    const bool has_cqe = failed.state.status != completion_status::success;
    return explain_failure({failed.state, failed.kind(), id,
                            Entry::is_send && posted ? failed.length() : 0,
                            has_cqe ? failed.vendor_error : 0});
  }

  /// How `reactor::outstanding` lists a request.
  [[nodiscard]] virtual activity describe(opcode kind) const noexcept = 0;

 protected:
  queue_pair_base(callback<> post_sends, callback<> post_receives) noexcept
      : sends_(post_sends), receives_(post_receives) {}

  std::uint32_t number_ = 0;
  request_rules rules_;

 private:
  pending_requests<send_entry> sends_;
  pending_requests<receive_entry> receives_;
};

}  // namespace adverb::detail
