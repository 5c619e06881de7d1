#include "channel_state.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/stop.hpp>

#include <algorithm>

namespace adverb::detail {
namespace {

error closed_by_peer() {
  return error{errc::disconnected}.with_cause("the peer closed the channel");
}

}  // namespace

result<counted_ptr<channel_state>> channel_state::create(queue_pair unconnected,
                                                         const channel_greeting& own,
                                                         const queue_pair_options& options) {
  if (unconnected.limits().receive_depth < data_packets + control_packets) {
    return error{errc::unsupported}.with_cause(
        "the device's receive queue is too short for a channel");
  }
  result<buffer_pool> buffers = buffer_pool::create(
      unconnected.domain(), {.buffer_size = own.packet_bytes, .capacity = packet_buffers});
  if (!buffers) return buffers.error();
  return make_counted<channel_state>(std::move(unconnected), std::move(*buffers), own, options);
}

channel_state::channel_state(queue_pair unconnected, buffer_pool buffers,
                             const channel_greeting& own,
                             const queue_pair_options& options) noexcept
    : connection_(std::move(unconnected)),
      buffers_(std::move(buffers)),
      own_(own),
      grace_period_(options.grace_period),
      handshake_timeout_(options.timeout) {}

void channel_state::start(const channel_greeting& peer, role side) {
  peer_ = peer;
  writer_.set_limit(std::min(own_.max_message_bytes, peer.max_message_bytes));
  if (ended_) return;
  credits_.open(peer.packets);
  liveness_.start(own_.liveness_limit, peer.liveness_limit);
  // On iWARP the end that connects must be the first to send.
  awaiting_first_packet_ = side == role::accepting;
  if (awaiting_first_packet_) return;
  outbox_.open(peer.packet_bytes);
  outbox_.send_heartbeat();
}

void channel_state::on_packet(const packet_header& header,
                              std::optional<remote_slice> offer) noexcept {
  // Once this end has said that it closes, the peer has one liveness limit to play its part.
  if (!sent_closing_) liveness_.hear();
  if (std::exchange(awaiting_first_packet_, false)) outbox_.open(peer_.packet_bytes);
  if (header.flags != 0) on_flags(header, offer);
  reader_.resume();
  on_room();
}

void channel_state::on_flags(const packet_header& header,
                             std::optional<remote_slice> offer) noexcept {
  // A withdrawal that was held up concerns the offer before the one that it came with.
  if (header.has(packet_flag::withdraw)) reader_.on_withdrawal();
  if (offer) reader_.on_offer(*offer);
  if ((header.has(packet_flag::taken) || header.has(packet_flag::declined)) &&
      !writer_.on_answer(header.has(packet_flag::taken))) {
    return on_violation("the peer answered an offer that was not made");
  }
  if (header.has(packet_flag::release_seen) && !grants_.on_confirmation()) {
    return on_violation("the peer confirmed a release that was not made");
  }
  if (header.has(packet_flag::closing)) on_peer_closing();
  if (header.has(packet_flag::close_seen) && peer_closing_) close_confirmed_ = true;
}

void channel_state::on_room() noexcept {
  grants_.resume();
  writer_.resume();
  if (close_confirmed_ && outbox_.idle()) port_.end_soon(closed_by_peer());
}

void channel_state::on_peer_closing() noexcept {
  if (std::exchange(peer_closing_, true)) return;
  writer_.freeze();
  writer_.refuse_more(closed_by_peer());
  send_closing();
  outbox_.signal(packet_flag::close_seen);
  reader_.end(errc::end_of_stream);
}

void channel_state::send_closing() noexcept {
  if (!std::exchange(sent_closing_, true)) outbox_.signal(packet_flag::closing);
}

task<result<void>> channel_state::close(counted_ptr<channel_state> self) {
  constexpr literal operation = "close the channel with";
  const activity doing{operation, &self->connection_.peer_address()};
  co_await describe_as{doing};
  self->writer_.refuse_more(errc::closed);
  const result<void> waited = co_await self->connection_.wait_closed();
  if (!waited && !self->ended_) {
    self->abort();
    co_return waited.error().with_operation(operation);
  }
  if (self->close_confirmed_ && !self->fault_) co_return {};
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
  reader_.abandon(errc::closed);
  writer_.refuse_more(errc::closed);
  reactor::current().spawn(linger(counted_ptr{this}));
}

task<void> channel_state::linger(counted_ptr<channel_state> self) {
  static_cast<void>(co_await shield(self->grace_period_, close(self)));
}

void channel_state::abort(const error& reason) noexcept {
  if (!ended_) on_fault(reason);
  connection_.abort();
  reader_.abandon(fault_.value_or(errc::closed));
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
  reader_.abandon(reason);
}

void channel_state::on_silence() noexcept {
  note_rare_state("peer silent");
  port_.end_soon(error{errc::disconnected}.with_cause(
      fmt::format("the peer was silent for {} ms", own_.liveness_limit.count())));
}

void channel_state::on_ended() noexcept {
  ended_ = true;
  liveness_.stop();
  inbox_.shut();
  outbox_.shut();
  const error reason = connection_.status().error();
  // What the device reports, such as a one-sided operation's bad key, is not a message's own fault.
  const error loss = fault_ || reason == errc::disconnected
                         ? reason
                         : error{errc::disconnected}.with_cause(reason.message());
  grants_.on_ended();
  writer_.fail_all(loss);
  reader_.on_disconnected(loss);
}

result<void> channel_state::status() const {
  result<void> of_connection = connection_.status();
  if (of_connection || fault_ || !peer_closing_) return of_connection;
  return port_.with_context(errc::end_of_stream, "connection with");
}

}  // namespace adverb::detail
