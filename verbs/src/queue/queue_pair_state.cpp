#include "queue_pair_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/verbs/internal/domain_use.hpp>

#include "request_errors.hpp"

namespace adverb::detail {

queue_pair_state::queue_pair_state(std::unique_ptr<endpoint> connection, protection_domain domain,
                                   const queue_pair_options& options)
    : queue_pair_base(callback<>::to<&send_queue::post>(&sends_),
                      callback<>::to<&receive_queue::post>(&receives_)),
      domain_(std::move(domain)),
      options_(options),
      status_(connection->info, callback<>::to<&queue_pair_state::on_phase_change>(this),
              callback<const error&>::to<&queue_pair_state::tear_down>(this)),
      native_(std::move(connection), status_,
              callback<>::to<&queue_pair_state::finish_failing>(this)) {}

result<void> queue_pair_state::open(const optional_shared_receives& receive_queue) {
  return finish_opening(native_.create(domain_, options_, receive_queue));
}

task<result<void>> queue_pair_state::open_off_reactor(
    const optional_shared_receives& receive_queue) {
  is_opening_ = true;
  const result<request_rules> granted =
      co_await native_.create_off_reactor(domain_, options_, receive_queue);
  is_opening_ = false;
  if (granted && status_.is_ending()) co_return status_.health();
  co_return finish_opening(granted);
}

result<void> queue_pair_state::finish_opening(const result<request_rules>& granted) {
  if (!granted) return granted.error();
  rules_ = *granted;
  number_ = native_.number();
  sends_.open(native_.completions(), rules_.limits.send_depth);
  receives_.open(native_.completions(), rules_.limits.receive_depth);
  receives_.set_native(native_.handle());
  on_shutdown_.enable();
  context_.connections.push_back(listing_);
  return {};
}

task<result<void>> queue_pair_state::establish(counted_ptr<queue_pair_state> self,
                                               std::vector<std::byte> private_data) {
  connection_status& status = self->status_;
  const role side = status.info().side;
  const activity doing{set_up_operation(side), &status.info().peer_address};
  co_await describe_as{doing};
  const auto with_context = [&](const error& failure) {
    return status.with_context(failure, set_up_operation(side));
  };
  if (status.phase() != connection_phase::unconnected && !status.is_ending()) {
    co_return with_context(error{errc::invalid_state}.with_cause("establish() was called before"));
  }
  result<void> outcome = check_private_data(
      private_data, side == role::connecting ? max_connect_private_data : max_accept_private_data);
  if (outcome && self->live_endpoint() != nullptr) outcome = self->live_endpoint()->check_ready();
  if (!outcome) co_return with_context(outcome.error());

  const bool stopped = co_await stop_requested();
  if (stopped) outcome = error{errc::cancelled};
  // The receives must be with the device before the peer can send.
  self->receives_.post_now();
  try {
    if (outcome && !status.is_ending()) {
      status.begin_handshake();
      outcome = self->native_.establish(self->options_, private_data);
      if (side == role::accepting) self->look_for_first_message();
    }
    if (outcome) {
      outcome = co_await with_timeout(self->options_.timeout, status.until_connected_or_ended());
    }
  } catch (const std::bad_alloc&) {
    outcome = out_of_memory();
    self->refuse_if_short(outcome.error());
  }
  // A peer may send and leave before this resumes. Its messages are still worth receiving.
  if (status.was_connected()) co_return {};
  if (!outcome) {
    status.fail(outcome.error().with_operation(""));
    self->tear_down_after_failure();
    promise_base* const own = co_await this_promise{};
    const stop_boundary unstoppable{*own, duration::max()};
    static_cast<void>(co_await status.until_ended());
  }
  co_return with_context(status.health().error());
}

/// If the last packet of rdma_cm's handshake is lost, only a message shows that the peer is there.
void queue_pair_state::look_for_first_message() noexcept {
  if (status_.phase() != connection_phase::establishing) return;
  connection_counters counted;
  receives_.add_counters_to(counted);
  if (counted.bytes_received > 0) return native_.on_first_message();
  first_message_timer_.start(deadline_after(std::chrono::milliseconds{20}));
}

void queue_pair_state::on_phase_change() noexcept {
  const connection_phase phase = status_.phase();
  sends_.set_native(phase == connection_phase::connected ? native_.handle() : nullptr);
  receives_.set_native(status_.is_ending() ? nullptr : native_.handle());
  if (phase == connection_phase::failing) tear_down_soon_.request();
}

void queue_pair_state::tear_down(const error& reason) noexcept {
  if (status_.phase() == connection_phase::ended) return;
  // Some devices erase a destroyed queue pair's CQEs, so results are collected before. Others leave
  // them and add flushes, which must be gone before the room is given to another.
  native_.drain();
  status_.set_ended(reason);
  if (!sends_.is_busy() && !receives_.is_busy() && !was_open_to_peers(domain_)) native_.dispose();
  native_.destroy(sends_);
  native_.drain();
  sends_.detach();
  receives_.detach();
  native_.detach();

  sends_.fail_all();
  receives_.fail_all();
  status_.announce_end();

  stops_.cancel();
  tear_down_soon_.cancel();
  first_message_timer_.cancel();
  on_shutdown_.disable();
  listing_.unlink();
  add_counters_to(context_.counters.total);
  if (on_ended) (*on_ended)();
}

void queue_pair_state::tear_down_after_failure() noexcept {
  if (is_opening_) return;
  native_.drain();
  if (!native_.begin_destroying()) finish_failing();
}

void queue_pair_state::finish_failing() noexcept {
  tear_down(because(errc::disconnected, "the peer or the device ended the connection"));
}

void queue_pair_state::on_reactor_shutdown() noexcept { tear_down(shutdown_reason()); }

result<void> queue_pair_state::provide_scratch() {
  // `submit` is about to refuse the request.
  if (status_.phase() == connection_phase::unconnected || status_.is_ending()) return {};
  return sends_.scratch().provide(domain_, rules_);
}

error queue_pair_state::explain_failure(const failed_request& failed) const {
  return status_.with_context(explain(failed, number_, rules_, status_), phrase_for(failed.kind));
}

activity queue_pair_state::describe(opcode kind) const noexcept {
  return {phrase_for(kind), &status_.info().peer_address};
}

void queue_pair_state::add_counters_to(connection_counters& total) const noexcept {
  sends_.add_counters_to(total);
  receives_.add_counters_to(total);
  total.errors += status_.errors();
  if (add_protocol_counters) (*add_protocol_counters)(total);
}

}  // namespace adverb::detail
