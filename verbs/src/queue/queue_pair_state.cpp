#include "queue_pair_state.hpp"

#include "completion/tally.hpp"
#include "memory/domain_state.hpp"
#include "request_errors.hpp"

namespace adverb::detail {

bool submit(const counted_ptr<queue_pair_state>& owner, request<send_entry>& work,
            refusal why_not) noexcept {
  return owner->submit(work, why_not);
}

bool submit(const counted_ptr<queue_pair_state>& owner, request<receive_entry>& work,
            refusal why_not) noexcept {
  return owner->submit(work, why_not);
}

void stop(const counted_ptr<queue_pair_state>& owner, request<send_entry>& work) noexcept {
  owner->stop(work);
}
void stop(const counted_ptr<queue_pair_state>& owner, request<receive_entry>& work) noexcept {
  owner->stop(work);
}

activity activity_of(const counted_ptr<queue_pair_state>& owner, opcode kind) noexcept {
  return {phrase_for(kind), &owner->info().peer_address};
}

bool queue_pair_state::submit(request<send_entry>& work, refusal why_not) noexcept {
  if (why_not != refusal::none || !takes_sends()) return refuse(work, why_not);
  const std::span chain{work.entries, work.count};
  if (!peer_serves_reads_ &&
      !std::ranges::all_of(chain, [this](const send_entry& entry) { return takes(entry); }))
    return refuse(work, refusal::peer_serves_no_reads);
  if (work.entries->uses_scratch) {
    if (const result<void> ready = sends_.provide_scratch(domain_, rules_); !ready) {
      work.failure = ready.error();
      return false;
    }
  }
  for (send_entry& entry : chain) enqueue(work, entry);
  return true;
}

bool queue_pair_state::submit(request<receive_entry>& work, refusal why_not) noexcept {
  if (why_not != refusal::none || phase_ >= phase::failing) [[unlikely]] {
    return refuse(work, why_not);
  }
  receives_.enqueue(work);
  receive_doorbell_.request_first();
  return true;
}

template <class Entry>
bool queue_pair_state::refuse(request<Entry>& work, refusal why_not) {
  if (why_not != refusal::stopped) ++counted_.errors;
  const literal operation = phrase_for(work.entries->completion.opcode);
  if (why_not != refusal::none) {
    work.failure = with_context(explain(why_not, rules_), operation);
  } else if (phase_ == phase::unconnected) {
    work.failure = with_context(
        error{errc::invalid_state}.with_cause("establish() must come first"), operation);
  } else {
    work.failure = with_context(loss(), operation);
  }
  return false;
}

void queue_pair_state::ring_doorbells() noexcept {
  receive_doorbell_.cancel();
  send_doorbell_.cancel();
  post_receives();
  post_sends();
}

void queue_pair_state::post_sends() noexcept {
  if (phase_ != phase::connected) return;
  if (const int status = sends_.post(*native_); status != 0) on_refused_post(status);
}

void queue_pair_state::post_receives() noexcept {
  if (phase_ >= phase::failing) return;
  if (const int status = receives_.post(*native_); status != 0) on_refused_post(status);
}

// Everything was checked before, so a refusal means that the queue pair is broken. Which of the
// requests it took does not matter then.
void queue_pair_state::on_refused_post(int status) noexcept {
  on_failure(error::from_errno(status, "")
                 .with_code(errc::device_failure)
                 .with_cause("the device refused a request"));
}

void queue_pair_state::on_completion(const ibv_wc& completion) noexcept {
  if ((completion.wr_id & receive_id_bit) != 0) {
    if (const auto* failed = receives_.complete(completion)) on_failed_completion(*failed);
    if (receives_.has_waiting()) receive_doorbell_.request_first();
  } else {
    if (const auto* failed = sends_.complete(completion)) on_failed_completion(*failed);
    if (sends_.has_waiting()) send_doorbell_.request();
    if (sends_.any_stopping()) last_progress_ = now();
  }
}

void queue_pair_state::on_failed_completion(const completion_record& failed) noexcept {
  if (failed.status != completion_status::flushed) {
    ++counted_.errors;
    return on_failure(explain(failed.status, failed.opcode));
  }
  phase_ = std::max(phase_, phase::failing);
  review_.request();
}

/// Fails `work` as cancelled if the device has none of it, and otherwise marks it as stopping.
template <class Queue, class Entry>
bool queue_pair_state::withdraw(Queue& queue, request<Entry>& work) noexcept {
  if (queue.has_begun(work)) {
    queue.mark_stopping(work);
    return false;
  }
  queue.withdraw(work, with_context(errc::cancelled, phrase_for(work.entries->completion.opcode)));
  return true;
}

void queue_pair_state::stop(request<send_entry>& work) noexcept {
  const bool first = !sends_.any_stopping();
  if (withdraw(sends_, work) || !first) return;
  last_progress_ = now();
  grace_timer_.start(deadline_after(options_.grace_period));
}

void queue_pair_state::stop(request<receive_entry>& work) noexcept {
  // Not at once: the same stop request may be on its way to this connection's other operations,
  // and those must end as cancelled too.
  if (!withdraw(receives_, work)) review_.request();
}

connection_counters queue_pair_state::counters() const noexcept {
  connection_counters counted = counted_;
  add_to(counted, sends_.counted);
  add_to(counted, receives_.counted);
  counted.registered_bytes = rules_.domain->registered_bytes.load(std::memory_order_relaxed);
  return counted;
}

error queue_pair_state::with_context(const error& failure, literal operation) const {
  return failure.with_operation(operation).with_peer(info_.peer_address);
}

}  // namespace adverb::detail
