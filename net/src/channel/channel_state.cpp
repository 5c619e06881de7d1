#include "channel_state.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/verbs/internal/byte_link.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

error closed_by_peer() {
  return error{errc::disconnected}.with_cause("the peer closed the channel");
}

}  // namespace

// Setting up

result<counted_ptr<channel_state>> channel_state::create(queue_pair unconnected,
                                                         const channel_greeting& own,
                                                         std::uint64_t buffer_bytes) {
  if (unconnected.limits().receive_depth < data_packets + control_packets) {
    return error{errc::unsupported}.with_cause(
        "the device's receive queue is too short for a channel");
  }
  return make_counted<channel_state>(std::move(unconnected), own, buffer_bytes);
}

channel_state::channel_state(queue_pair unconnected, const channel_greeting& own,
                             std::uint64_t buffer_bytes) noexcept
    : channel_base(callback<>::to<&channel_state::review_transfers>(this)),
      connection_(std::move(unconnected)),
      own_(own),
      grace_period_(port_.options().grace_period),
      handshake_timeout_(port_.options().timeout),
      buffers_(connection_, memory_, buffer_bytes),
      pacer_(port_, gate, connection_.limits(), port_.options(), call<&channel_state::on_room>(),
             abort_) {
  if (find_lane_provider() == nullptr) own_.remove(channel_feature::lane);
}

lane_provider* channel_state::find_lane_provider() const noexcept {
  auto* const provider = dynamic_cast<lane_provider*>(port_.link());
  return provider != nullptr && provider->has_lane() ? provider : nullptr;
}

task<result<void>> channel_state::allocate_buffers() {
  if (ended_) co_return {};
  const std::uint32_t packet_bytes =
      own_.has(channel_feature::elastic) ? smallest_class_bytes : own_.packet_bytes;
  const result<void> allocated = co_await buffers_.allocate_base(packet_bytes);
  if (!allocated) port_.refuse_if_short(allocated.error());
  co_return allocated;
}

void channel_state::start(const channel_greeting& peer, role side) {
  writer_.set_limit(std::min(own_.max_message_bytes, peer.max_message_bytes));
  if (ended_) return;
  outbox_.configure(own_.has(channel_feature::elastic),
                    std::min(own_.packet_bytes, peer.packet_bytes));
  if (own_.has(channel_feature::lane)) {
    lane_ =
        find_lane_provider()->open_lane(std::min(own_.lane_bytes, peer.lane_bytes),
                                        {reader_, callback<>::to<&message_writer::resume>(&writer_),
                                         call<&channel_state::on_violation, const char*>()});
    input_.restart(*lane_);
    gate.admits_writes = false;
  }
  if (own_.has(channel_feature::interleaving)) reader_.expect_any_order();
  credits_.open(peer.packets, own_.has(channel_feature::elastic));
  inbox_.open(own_, reader_);
  meter_.open(lane_.get(), own_.has(channel_feature::progress));
  liveness_.start(own_.liveness_limit, peer.liveness_limit);
  if (peer.features == 0 &&
      peer.liveness_limit < liveness::limit_beside(peer.liveness_limit, own_.liveness_limit)) {
    inbox_.call_for_each_packet(callback<>::to<&liveness::answer>(&liveness_));
  }
  on_reactor_closing_.enable();
  // The end that connects is the first to send. iWARP demands it, and until then that end has
  // neither receives nor a lane.
  if (side == role::connecting) {
    open_output();
    outbox_.send_heartbeat();
  }
}

void channel_state::open_output() noexcept {
  outbox_.open();
  if (lane_) writer_.write_to(*lane_);
}

void channel_state::let_messages_overtake() noexcept {
  if (!own_.has(channel_feature::interleaving)) return;
  reader_.allow_overtaking();
  writer_.allow_overtaking();
}

void channel_state::let_transfers_take_turns() noexcept {
  pacer_.order_by_key();
  writer_.ignore_writes();
}

void channel_state::join(std::shared_ptr<memory_budget> budget) noexcept {
  account_.join(std::move(budget));
  reader_.charge_large_messages();
}

void channel_state::report(const error& failure) const noexcept {
  const error told = failure.with_peer(connection_.peer_address());
  account_.budget() != nullptr ? account_.budget()->report(told) : log(told);
}

// Running

void channel_state::on_first_packet() noexcept {
  if (!outbox_.is_open()) open_output();
}

void channel_state::on_flags(const packet_header& header,
                             std::span<const std::byte> attachment) noexcept {
  // A withdrawal that was held up concerns the offer before the one that it came with.
  if (header.has(packet_flag::withdraw)) reader_.on_withdrawal();
  // One that wraps around becomes empty, and so matches no message.
  if (header.has(packet_flag::offer))
    reader_.on_offer(remote_slice::decode(attachment).value_or({}));
  if ((header.has(packet_flag::taken) || header.has(packet_flag::declined)) &&
      !writer_.on_answer(header.has(packet_flag::taken))) {
    return on_violation("the peer answered an offer that was not made");
  }
  if (header.has(packet_flag::release)) grants_.on_release(attachment);
  if (header.has(packet_flag::release_seen) && !grants_.on_confirmation()) {
    return on_violation("the peer confirmed a release that was not made");
  }
  if (header.has(packet_flag::ask_progress)) meter_.on_question();
  if (header.has(packet_flag::progress) && !meter_.on_report(attachment)) {
    return on_violation("the peer sent a report that was not asked for");
  }
  if (header.has(packet_flag::closing)) on_peer_closing();
  if (header.has(packet_flag::close_seen)) close_.on_close_seen();
  advance_close();
}

void channel_state::on_room() noexcept {
  grants_.resume();
  meter_.resume();
  writer_.resume();
  advance_close();
}

void channel_state::review_memory() noexcept {
  if (writer_.idle()) reader_.review_charge();
  if (!account_.is_in_the_way() || (writer_.idle() && !reader_.awaits_rest_of_message())) {
    return stalled_for_.reset();
  }
  // In reviews and not by the clock, so that a pause of this process is not held against the peer.
  const std::uint64_t progress = meter_.read_progress();
  if (std::exchange(progress_at_review_, progress) != progress || !stalled_for_) {
    stalled_for_ = duration::zero();
    return;
  }
  *stalled_for_ += memory_account::review_period;
  if (*stalled_for_ >= grace_period_) {
    note_rare_state("stalled peer lost its memory");
    const error reason = account_.budget()->exhausted().with_cause(
        "the peer held memory of the server's budget that others waited for, and moved no bytes");
    report(reason.with_operation("serve"));
    abort(reason);
  }
}

void channel_state::add_counters(connection_counters& total) const noexcept {
  total.credit_stalls += writer_.stalls();
  if (!lane_) return;
  total.bytes_sent += lane_->bytes_sent;
  total.bytes_received += lane_->bytes_received;
}

// Ending

void channel_state::begin_close() noexcept {
  if (close_.current() != close_handshake::stage::open) return;
  transfers_before_close_ = pacer_.transfers().position();
  close_.on_close();
  writer_.refuse_more(errc::closed);
}

void channel_state::on_peer_closing() noexcept {
  if (close_.peer_is_closing()) return;
  if (close_.current() == close_handshake::stage::open) {
    transfers_before_close_ = pacer_.transfers().position();
  }
  close_.on_peer_closing();
  writer_.freeze();
  writer_.refuse_more(closed_by_peer());
  if (lane_) lane_->catch_up();
  reader_.end(errc::end_of_stream);
}

void channel_state::advance_close() noexcept {
  using stage = close_handshake::stage;
  const stage reached = close_.current();
  if (reached == stage::open || ended_) return;
  if (((reached == stage::draining && writer_.idle()) || reached == stage::answering) &&
      pacer_.transfers().has_passed(transfers_before_close_)) {
    if (lane_) lane_->flush();
    close_.on_drained();
    liveness_.demand_progress();
  }
  if (reached == stage::confirmed && outbox_.has_sent_all()) port_.end_soon(closed_by_peer());
}

task<result<void>> channel_state::close(counted_ptr<channel_state> self) {
  constexpr literal operation = "close the channel with";
  const activity doing{operation, &self->connection_.peer_address()};
  co_await describe_as{doing};
  self->begin_close();
  const result<void> waited = co_await self->connection_.wait_closed();
  if (!waited && !self->ended_) {
    self->abort();
    co_return waited.error().with_operation(operation);
  }
  if (self->close_.current() == close_handshake::stage::confirmed && !self->fault_) co_return {};
  co_return self->connection_.status().error().with_operation(operation);
}

task<result<void>> channel_state::release(counted_ptr<channel_state> self, std::uint32_t key) {
  const activity doing{"release a grant of", &self->connection_.peer_address()};
  co_await describe_as{doing};
  const result<void> confirmed = co_await self->grants_.release(key);
  if (!confirmed) co_return self->port_.with_context(confirmed.error(), "release a grant of");
  co_return {};
}

void channel_state::on_handle_gone() noexcept {
  has_handle_ = false;
  if (ended_ || !writer_.idle() || reader_.pulling()) return abort();
  stop_receiving(errc::closed);
  begin_close();
  until_closed_ = counted_ptr{this};
  if (!departure_) on_reactor_closing_.enable_early();
}

void channel_state::close_with_reactor() noexcept {
  // So a handle that outlives the reactor gives this, however the close goes.
  const error gone = shutdown_reason();
  port_.set_reason_for_end(gone);
  reader_.end(gone);
  writer_.refuse_more(gone);
  begin_close();
  advance_close();
  departure_.emplace(meter_, grace_period_, call<&channel_state::on_departure_stalled>());
}

void channel_state::on_departure_stalled() noexcept { port_.end_soon(errc::closed); }

void channel_state::let_go() noexcept {
  // It may be the last reference.
  const counted_ptr<channel_state> self = std::move(until_closed_);
}

void channel_state::abort(const error& reason) noexcept {
  if (!ended_) on_fault(reason);
  connection_.abort();
  stop_receiving(fault_.value_or(errc::closed));
}

void channel_state::stop_receiving(const error& reason) noexcept {
  // Nothing more of a lane is looked at, since the inbox beside it never has records.
  input_.restart(inbox_);
  reader_.abandon(reason);
}

void channel_state::on_violation(const char* rule) noexcept {
  on_fault(error{errc::protocol_violation}.with_cause(rule));
}

void channel_state::on_fault(const error& reason) noexcept {
  if (fault_) return;
  fault_ = reason;
  inbox_.shut();
  outbox_.shut();
  port_.end_soon(reason);
  stop_receiving(reason);
}

void channel_state::on_silence() noexcept {
  note_rare_state("peer silent");
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the peer was silent for {} ms", liveness_.limit() / std::chrono::milliseconds{1}));
}

void channel_state::on_ended() noexcept {
  ended_ = true;
  liveness_.stop();
  inbox_.shut();
  outbox_.shut();
  account_.close();
  departure_.reset();
  on_reactor_closing_.disable();
  // Not at once, since the connection is still being torn down.
  if (until_closed_ != counted_ptr<channel_state>{}) let_go_.request();
  const error reason = connection_.status().error();
  // The messages that had arrived are the parent's.
  if (is_inherited()) on_fault(reason);
  // What the device reports, such as a one-sided operation's bad key, is not a message's own fault.
  const error loss = fault_ || reason == errc::disconnected
                         ? reason
                         : error{errc::disconnected}.with_cause("{}", reason);
  grants_.on_ended();
  writer_.fail_all(loss);
  pacer_.on_ended();
  reader_.on_disconnected(loss);
}

result<void> channel_state::status() const {
  result<void> of_connection = connection_.status();
  if (of_connection || of_connection == errc::closed || fault_ || !close_.peer_is_closing()) {
    return of_connection;
  }
  return port_.with_context(errc::end_of_stream, "connection with");
}

}  // namespace adverb::detail
