#include "completion/tally.hpp"
#include "queue_pair_state.hpp"
#include "request_errors.hpp"

namespace adverb::detail {
namespace {

error ended_because(std::string cause) {
  return error{errc::disconnected}.with_cause(std::move(cause));
}

}  // namespace

queue_pair_state::~queue_pair_state() { end(errc::closed); }

void queue_pair_state::on_failure(const error& reason) noexcept {
  if (phase_ == phase::ended) return;
  if (!reason_) reason_ = reason;
  phase_ = std::max(phase_, phase::failing);
  review_.request();
}

void queue_pair_state::on_reactor_shutdown() noexcept {
  end(error{errc::closed}.with_cause("its reactor is gone"));
}

void queue_pair_state::review() noexcept {
  // A message that has arrived beats the stop request, and saves the connection.
  completions_->drain();
  if (phase_ == phase::failing) {
    end(ended_because("the peer or the device ended the connection"));
  } else if (receives_.any_stopping()) {
    end(ended_because("the connection was ended to take back a posted receive")
            .with_remedy("to keep it, post() a prepared receive and await its completion()"));
  }
}

void queue_pair_state::check_grace() noexcept {
  completions_->drain();
  if (!sends_.any_stopping()) return;
  const duration stalled = now() - last_progress_;
  if (stalled < options_.grace_period) {
    return grace_timer_.start(deadline_after(options_.grace_period - stalled));
  }
  end(ended_because(fmt::format(
      "the connection was ended because a stopped operation made no progress for {} ms",
      std::chrono::duration_cast<std::chrono::milliseconds>(options_.grace_period).count())));
}

void queue_pair_state::end(const error& reason) noexcept {
  if (phase_ == phase::ended) return;
  // Some devices erase a destroyed queue pair's completions, so results are collected before.
  // Others leave them and add flushes, which must be gone before the room is given to another.
  if (completions_) completions_->drain();
  if (shared_receives_) leave_shared_receives();
  if (!reason_) reason_ = reason;
  phase_ = phase::ended;
  native_ = nullptr;
  endpoint_.reset();
  if (completions_) {
    completions_->drain();
    add_to(completions_->tally().total, counters());
  }
  completions_.reset();
  shared_receives_.reset();

  const auto explain = [this](const auto& work, auto& entry) { return explain_end(work, entry); };
  sends_.fail_all(explain);
  receives_.fail_all(explain);
  settled_.set();
  ended_.set();

  send_doorbell_.cancel();
  receive_doorbell_.cancel();
  review_.cancel();
  grace_timer_.cancel();
  on_shutdown_.disable();
  unlink();
  if (on_ended_) (*on_ended_)();
}

bool queue_pair_state::uses(const region_keys& region) noexcept {
  if (rules_.domain != region.domain) return false;
  const auto region_of = [](const transfer& part) { return origin_of(part.local).region; };
  for (const running_transfer& bulk : transfers_) {
    if (std::ranges::find(bulk.parts, &region, region_of) != bulk.parts.end()) return true;
  }
  const std::uint32_t key = region.by_device[rules_.device_index].local;
  return sends_.uses(key) || receives_.uses(key);
}

void queue_pair_state::end_users_of(const region_keys& region) noexcept {
  for (auto next = open_connections().begin(); next != open_connections().end();) {
    queue_pair_state& connection = *next;
    ++next;
    if (connection.uses(region)) {
      connection.end(error{errc::disconnected}.with_cause(
          "the connection was ended because a region was destroyed under a request in flight"));
    }
  }
}

/// A buffer whose completion went with the queue pair would be lost to all the other connections.
void queue_pair_state::leave_shared_receives() noexcept {
  // Not every device sends the event that it owes.
  constexpr std::chrono::milliseconds patience{2};
  shared_receive_state& shared = **shared_receives_;
  shared.drain();
  shared.remove(*this);
  if (native_ != nullptr && endpoint_->begin_flush()) completions_->await_last_receive(patience);
  shared.drain();
}

template <class Entry>
error queue_pair_state::explain_end(const request<Entry>& work, Entry& entry) const {
  completion_record& record = entry.completion;
  if (record.status == completion_status::success) record.status = completion_status::flushed;
  error failure = loss();
  if (record.status != completion_status::flushed) {
    failure = explain(record.status, record.opcode);
  } else if (work.stopping) {
    failure =
        failure.with_code(record.opcode == opcode::recv ? errc::cancelled : errc::effect_unknown);
  }
  return with_context(failure, phrase_for(record.opcode)).with_attachment(work_completion{record});
}

error queue_pair_state::loss() const {
  if (!reason_) return errc::disconnected;
  if (*reason_ == errc::disconnected || *reason_ == errc::closed) return *reason_;
  return ended_because(reason_->message());
}

result<void> queue_pair_state::status() const {
  if (phase_ < phase::failing) return {};
  return with_context(reason_.value_or(errc::disconnected), "connection with");
}

task<result<void>> queue_pair_state::wait_closed(counted_ptr<queue_pair_state> self) {
  const activity doing{"wait for the end of the connection with", &self->info_.peer_address};
  co_await describe_as{doing};
  const result<void> waited = co_await self->ended_.wait();
  if (!waited)
    co_return self->with_context(waited.error(), "wait for the end of the connection with");
  co_return {};
}

}  // namespace adverb::detail
