#include "session.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

namespace adverb::detail::transfers {
namespace {

error violation(std::string_view cause) {
  return error{errc::protocol_violation}.with_cause(cause);
}

/// For a note, whose reader is the owner.
result<void> outcome_of(reply_status status) noexcept {
  if (status == reply_status::success) return {};
  return explain(status);
}

}  // namespace

task<error> session::serve(served_rail& rail) {
  for (;;) {
    const result<message> received = co_await rail.link.receive();
    if (!received) co_return received.error();
    const result<request> asked = request::decode(received->bytes());
    if (!asked) co_return asked.error();
    // Each copy waits, so no rail's later requests can overtake it.
    if (asked->kind == request_kind::fence) co_await fence(*asked);
    const result<wire_bytes> answered = answer_once(*asked, rail);
    if (!answered) co_return answered.error();
    if (answered->empty()) continue;
    const result<void> sent = co_await rail.link.send(*answered);
    if (!sent) co_return sent.error();
  }
}

task<void> session::fence(const request& asked) {
  const auto found = std::ranges::find_if(rails, [&asked](const counted_ptr<served_rail>& each) {
    return each->ticket.rail == asked.rail;
  });
  if (asked.run != catalog_->run || found == rails.end()) co_return;
  note_rare_state("rail fenced for its writer");
  // It leaves the list meanwhile.
  const counted_ptr<served_rail> fenced{&**found};
  co_await fenced->fence();
}

result<wire_bytes> session::answer_once(const request& asked, const served_rail& via) {
  if (asked.serial > next_request_) return violation("the peer left a request out");
  while (next_request_ - replies_.size() < asked.oldest_unanswered) replies_.pop_front();
  if (asked.serial < next_request_) {
    note_rare_state("request came again");
    const std::uint64_t age = next_request_ - asked.serial;
    return age <= replies_.size() ? replies_[replies_.size() - age] : wire_bytes{};
  }
  if (replies_.size() == max_unanswered) return violation("the peer has too many requests open");
  if (asked.kind == request_kind::begin_write &&
      (writes_.size() == max_open_writes || asked.write == 0 || writes_.contains(asked.write) ||
       asked.text.size() > max_note_bytes)) {
    return violation("the peer began a WRITE that it may not");
  }
  replies_.emplace_back();
  ++next_request_;
  try {
    replies_.back() = answer(asked, via).encode();
  } catch (const std::bad_alloc&) {
    // It may be half done, so it can't be tried again.
    has_left = true;
    throw;
  }
  return replies_.back();
}

reply session::answer(const request& asked, const served_rail& via) {
  reply made{.serial = asked.serial};
  if (asked.kind == request_kind::fence) return made;
  segment_state* target = nullptr;
  made.status = find_target(asked, target);
  if (asked.kind == request_kind::begin_write) {
    made.status = begin_write(asked, target, made.status, via);
  } else if (asked.kind >= request_kind::finish) {
    made.status = finish(asked, target, made.status);
    return made;
  }
  if (made.status == reply_status::success) made.status = give_keys(asked, *target, made);
  return made;
}

reply_status session::find_target(const request& asked, segment_state*& target) const noexcept {
  if (asked.kind == request_kind::open) {
    const auto found = catalog_->by_name.find(asked.text);
    if (found == catalog_->by_name.end()) return reply_status::not_found;
    target = found->second;
    return reply_status::success;
  }
  if (asked.run != catalog_->run) return reply_status::other_run;
  const auto found = catalog_->by_serial.find(asked.segment);
  if (found == catalog_->by_serial.end()) return reply_status::withdrawn;
  target = found->second;
  if (asked.lease == 0) return reply_status::success;
  const lease_state* const lent = target->find_lease(asked.lease);
  if (lent == nullptr) return reply_status::lease_ended;
  if (asked.write != 0 && !lent->allows(access::remote_write)) return reply_status::not_allowed;
  return reply_status::success;
}

reply_status session::begin_write(const request& asked, segment_state* target, reply_status found,
                                  const served_rail& via) {
  if (target == nullptr) return found;
  note_queue& notes = catalog_->notes;
  if (!asked.text.empty() && notes.is_full()) return reply_status::too_many_notes;
  reply described;
  target->describe(described);
  if (!has(described.allowed, access::remote_write)) return reply_status::not_allowed;

  const auto begun = make_counted<open_write>(catalog_, asked.segment, asked.lease);
  if (found == reply_status::success) {
    writes_.emplace(asked.write, begun);
    target->add(*begun);
  }
  if (!asked.text.empty()) {
    begun->note = notes.reserve({std::string{asked.text}, target->name(), via.link.peer_address()});
  }
  if (found != reply_status::success) begun->close(outcome_of(found));
  return found;
}

reply_status session::finish(const request& asked, segment_state* target,
                             reply_status found) noexcept {
  if (asked.write != 0) {
    const auto ended = writes_.extract(asked.write);
    if (found == reply_status::success && (ended.empty() || !ended.mapped()->linked()))
      found = reply_status::write_forgotten;
    const bool gave_up = found == reply_status::success && asked.kind == request_kind::abandon;
    if (!ended.empty()) {
      ended.mapped()->close(gave_up ? error{errc::aborted}.with_cause("the writer gave up")
                                    : outcome_of(found));
    }
  }
  if (found == reply_status::success && asked.kind == request_kind::release) {
    if (lease_state* const lent = target->find_lease(asked.lease)) lent->settle({});
  }
  return found;
}

reply_status session::give_keys(const request& asked, const segment_state& target, reply& answer) {
  if (asked.write != 0) {
    const auto found = writes_.find(asked.write);
    if (found == writes_.end() || !found->second->linked()) return reply_status::write_forgotten;
    found->second->rails = rails;
  }
  target.describe(answer);
  for (const counted_ptr<served_rail>& each : rails) {
    const queue_pair* const connection = each->live_connection();
    if (connection == nullptr) continue;
    const result<remote_slice> described = connection->describe(target.memory());
    answer.keys.push_back(
        {each->ticket.rail, described ? std::optional{described->key()} : std::nullopt});
  }
  return reply_status::success;
}

void session::end(const error& reason) noexcept {
  for (const auto& [number, lost] : std::exchange(writes_, {})) {
    note_rare_state("open WRITE lost its writer");
    lost->close(reason);
    const auto target = catalog_->by_serial.find(lost->segment);
    if (target == catalog_->by_serial.end()) continue;
    if (lease_state* const lent = target->second->find_lease(lost->lease)) lent->settle(reason);
  }
}

}  // namespace adverb::detail::transfers
