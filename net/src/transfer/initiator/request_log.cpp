#include "request_log.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/when.hpp>

#include <algorithm>
#include <chrono>
#include <memory>

namespace adverb::detail::transfers {
namespace {

error no_answer(errc code, duration waited) {
  return error{code}.with_cause(
      "the engine did not answer for {} ms",
      std::chrono::duration_cast<std::chrono::milliseconds>(waited).count());
}

}  // namespace

request_log::entries::iterator request_log::add(const request& asked) {
  const auto added = unsent_.insert(unsent_.end(), entry{asked, std::string{asked.text}});
  added->asked.text = added->text;
  may_send_.set();
  return added;
}

void request_log::post(const request& asked) {
  if (!closed_) add(asked);
}

task<result<reply>> request_log::call(request asked, bool* was_sent) {
  if (closed_) co_return *closed_;
  promise_base* const self = co_await this_promise{};
  if (self->adverb_stop_state().requested()) co_return error{errc::cancelled};
  caller own;
  const auto added = add(asked);
  added->waiting = &own;
  stop_boundary limit{*self, duration::zero()};
  // Each channel that is silent may hold the request up before a sound one has its turn.
  time_point deadline = deadline_after(give_up_after_);
  for (std::size_t i = 1; i < channels_; ++i)
    deadline += std::min(stall_limit_, time_point::max() - deadline);
  limit.stop_at(deadline);
  static_cast<void>(co_await own.answered.wait());

  if (was_sent != nullptr) *was_sent = own.outcome || added->is_numbered;
  if (own.outcome) co_return std::move(*own.outcome);
  added->waiting = nullptr;
  if (!added->is_numbered) unsent_.erase(added);
  co_return limit.expired() ? no_answer(errc::disconnected, give_up_after_) : errc::cancelled;
}

void request_log::finish(entries& list, entries::iterator which, result<reply> outcome) noexcept {
  if (caller* const waiting = which->waiting) {
    waiting->outcome = std::move(outcome);
    waiting->answered.set();
  }
  list.erase(which);
}

task<error> request_log::carry(channel& link) {
  const std::uint64_t session = session_;
  ++channels_;
  const auto leave = [](request_log* log) { --log->channels_; };
  const std::unique_ptr<request_log, decltype(leave)> on_any_exit{this};
  const result<mutex::guard> turn = co_await carrier_.lock();
  if (!turn) co_return turn.error();
  if (!sent_.empty()) note_rare_state("requests moved to another rail");
  unsent_.splice(unsent_.begin(), sent_);
  const auto race = co_await when_any(send_all(link, session), receive_all(link, session));
  co_return race.winner == 0 ? std::get<0>(race.results) : std::get<1>(race.results);
}

task<error> request_log::send_all(channel& link, std::uint64_t session) {
  wire_bytes wire;
  promise_base* const self = co_await this_promise{};
  while (session == session_ && !self->adverb_stop_state().requested()) {
    if (unsent_.empty() || sent_.size() == max_unanswered) {
      may_send_.reset();
      static_cast<void>(co_await may_send_.wait());
      continue;
    }
    entry& next = unsent_.front();
    if (!std::exchange(next.is_numbered, true)) next.asked.serial = next_serial_++;
    sent_.splice(sent_.end(), unsent_, unsent_.begin());
    next.asked.oldest_unanswered = sent_.front().asked.serial;
    next.asked.encode_into(wire);
    awaits_reply_.set();
    const result<void> sent = co_await link.send(wire);
    if (!sent) co_return sent.error();
  }
  co_return errc::cancelled;
}

task<error> request_log::receive_all(channel& link, std::uint64_t session) {
  promise_base* const self = co_await this_promise{};
  while (session == session_ && !self->adverb_stop_state().requested()) {
    if (sent_.empty()) {
      awaits_reply_.reset();
      static_cast<void>(co_await awaits_reply_.wait());
      continue;
    }
    stop_boundary limit{*self, duration::zero()};
    limit.stop_after(stall_limit_);
    const result<message> received = co_await link.receive();
    if (session != session_) break;
    if (!received && limit.expired()) co_return no_answer(errc::timed_out, stall_limit_);
    if (!received) co_return received.error();
    result<reply> answer = reply::decode(received->bytes());
    if (!answer) co_return answer.error();
    if (answer->serial != sent_.front().asked.serial) {
      co_return error{errc::protocol_violation}.with_cause("the peer answered out of order");
    }
    if (answer->status != reply_status::success) answer = explain(answer->status);
    finish(sent_, sent_.begin(), std::move(answer));
    if (!unsent_.empty()) may_send_.set();
  }
  co_return errc::cancelled;
}

void request_log::start_session(const error& reason) noexcept {
  ++session_;
  next_serial_ = 0;
  unsent_.splice(unsent_.begin(), sent_);
  while (!unsent_.empty() && unsent_.front().is_numbered) finish(unsent_, unsent_.begin(), reason);
}

void request_log::close(const error& reason) noexcept {
  closed_ = reason;
  start_session(reason);
  while (!unsent_.empty()) finish(unsent_, unsent_.begin(), reason);
}

}  // namespace adverb::detail::transfers
