#include "stream_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/stop.hpp>

namespace adverb::detail {
namespace {

constexpr literal sending_on_stream = "send on a stream to";
constexpr literal receiving_on_stream = "receive on a stream from";

std::uint64_t first_window_of(bool is_client) noexcept {
  return is_client ? first_window_of_client : first_window_of_server;
}

event::wait_operation next_signal(event& signal) noexcept {
  signal.reset();
  return signal.wait();
}

}  // namespace

stream_state::stream_state(channel& peer, role side, std::uint32_t id, std::uint64_t window_limit)
    : channel_(peer),
      control_(peer),
      peer_address_(peer.peer_address()),
      side_(side),
      id_(id),
      inbox_(peer, first_window_of(side == role::connecting), window_limit,
             callback<>::to<&stream_state::request_work>(this)),
      outbox_(peer, id, first_window_of(side != role::connecting),
              callback<>::to<&stream_state::on_outbox_work>(this)),
      told_{.granted = inbox_.granted()} {}

error stream_state::with_context(const error& failure, literal operation) const noexcept {
  return failure.with_operation(operation).with_peer(peer_address_);
}

// Sending

/// Counts a send that could not be batched at once. Later ones then wait behind it.
class stream_state::sender : detail::pinned {
 public:
  explicit sender(stream_state& stream) noexcept : stream_(stream) { ++stream_.senders_; }
  ~sender() {
    --stream_.senders_;
    if (has_turn) stream_.turn_.release();
    if (!stream_.outcome_) stream_.on_outbox_work();
  }

  bool has_turn = false;

 private:
  stream_state& stream_;
};

bool stream_state::try_send_in_new_batch(message_parts parts, std::size_t size) noexcept try {
  if (!outbox_.is_for_batch(size) || !flush_batch() || !outbox_.has_credit_for(size)) {
    return false;
  }
  outbox_.open_batch();
  return outbox_.try_append(parts, size);
} catch (const std::bad_alloc&) {
  return false;
}

task<result<void>> stream_state::send_in_turn(counted_ptr<stream_state> self,
                                              std::span<const std::byte> bytes,
                                              message_parts parts) {
  const activity doing{sending_on_stream, &self->peer_address_};
  co_await describe_as{doing};
  result<void> sent = self->check_sendable();
  if (sent && self->is_finishing_) sent = error{errc::closed}.with_cause("it was finished");
  if (!sent) co_return self->with_context(sent.error(), sending_on_stream);

  sender own{*self};
  sent = co_await self->turn_.acquire();
  own.has_turn = sent.has_value();
  if (sent) {
    const message_parts all = parts.empty() ? message_parts{&bytes, 1} : parts;
    sent = co_await or_out_of_memory("", [&] { return self->send(all); });
  }
  if (sent) co_return {};
  // The stream's end is what stopped it, or else it ends the stream.
  if (const result<void> open = self->check_sendable(); !open) {
    sent = open;
  } else if (sent == errc::cancelled) {
    note_rare_state("stream ended by a stopped send");
    self->abort(error{errc::aborted}.with_cause("a send was stopped"));
  } else if (sent == errc::too_large || sent == errc::out_of_resources) {
    self->abort(sent.error());
  }
  co_return self->with_context(sent.error(), sending_on_stream);
}

task<result<void>> stream_state::send(message_parts parts) {
  // It may have waited for its turn until after the channel had gone.
  if (outcome_) co_return check_sendable();
  const std::size_t size = size_of(parts);
  if (outbox_.try_append(parts, size)) co_return {};
  if (const auto limit = channel_.max_message_bytes() - short_header::wire_size; size > limit) {
    co_return error{errc::too_large}
        .with_cause("the message has {} bytes, and may have {}", size, limit)
        .with_remedy("raise max_message_bytes at both ends");
  }
  while (!outcome_ && (!flush_batch() || !outbox_.has_credit_for(size))) {
    const result<void> waited = co_await next_signal(may_send_);
    if (!waited) co_return waited;
  }
  if (outcome_) co_return check_sendable();
  if (outbox_.is_for_batch(size)) {
    outbox_.open_batch();
    outbox_.try_append(parts, size);
    co_return {};
  }

  const auto header = short_header{rpc_kind::data, id_}.encode();
  const std::span<const std::byte> headers = header;
  const part_list whole{{&headers, 1}, parts};
  outbox_.spend_on(size);
  promise_base* const self = co_await this_promise{};
  stop_boundary boundary{*self, duration::zero()};
  large_send_ = &boundary;
  const result<void> sent = co_await channel_.send(whole.parts());
  large_send_ = nullptr;
  if (!sent && sent != errc::cancelled) has_lost_message_ = true;
  co_return sent;
}

result<void> stream_state::check_sendable() const noexcept {
  if (!outcome_) return {};
  if (!*outcome_) return outcome_->error();
  return error{errc::aborted}.with_cause("the handler has returned");
}

bool stream_state::flush_batch() noexcept {
  if (outcome_) return false;
  if (!outbox_.flush()) has_lost_message_ = true;
  return outbox_.idle() && !has_lost_message_;
}

void stream_state::finish() noexcept {
  is_finishing_ = true;
  if (!outcome_) request_work();
}

task<result<void>> stream_state::flush() {
  while (!outcome_ && (!flush_batch() || senders_ > 0)) {
    const result<void> waited = co_await next_signal(may_send_);
    if (!waited && !outcome_) co_return waited;
  }
  co_return check_sendable();
}

// Receiving

void stream_state::on_message(rpc_kind kind, message arrived) noexcept try {
  if (outcome_) return;
  result<void> valid;
  if (kind != rpc_kind::update) {
    valid = inbox_.add(kind, std::move(arrived));
    if (receivers_ == 0 && inbox_.is_over_budget()) abort(channel_budget{channel_}.exhausted());
  } else if (const auto update = stream_update::decode(arrived.bytes())) {
    valid = inbox_.on_update(*update);
    outbox_.on_grant(update->granted);
    may_send_.set();
  } else {
    valid = violation("the peer sent a stream's update that is cut short");
  }
  may_receive_.set();
  if (!valid) control_.fail(valid.error());
} catch (const std::bad_alloc&) {
  abort(out_of_memory());
}

task<result<message>> stream_state::await_message(counted_ptr<stream_state> self) {
  const activity doing{receiving_on_stream, &self->peer_address_};
  co_await describe_as{doing};
  stream_inbox& inbox = self->inbox_;
  for (;;) {
    if (inbox.is_complete() || (inbox.empty() && self->outcome_)) {
      const bool is_whole = inbox.is_complete() || self->outcome_->has_value();
      co_return self->with_context(is_whole ? errc::end_of_stream : self->outcome_->error(),
                                   receiving_on_stream);
    }
    const bool stopped = co_await stop_requested{};
    if (stopped) co_return self->with_context(errc::cancelled, receiving_on_stream);
    if (!inbox.empty()) co_return inbox.take();
    inbox.on_starved();
    ++self->receivers_;
    static_cast<void>(co_await next_signal(self->may_receive_));
    --self->receivers_;
  }
}

// Updates

void stream_state::on_outbox_work() noexcept {
  may_send_.set();
  request_work();
}

void stream_state::do_work() noexcept {
  const bool has_sent_all = flush_batch() && senders_ == 0;
  if (outcome_ || updating_) return;
  const stream_update current{std::max(inbox_.granted(), told_.granted), outbox_.needed(),
                              outbox_.returned(), is_finishing_ && has_sent_all};
  if (current == told_) return;
  told_ = current;
  update_wire_ = told_.encode(id_);
  updating_.emplace(channel_, update_wire_, callback<>::to<&stream_state::on_update_sent>(this));
  if (updating_->start()) updating_.reset();
}

void stream_state::on_update_sent() noexcept {
  updating_.reset();
  request_work();
}

// Ending

task<result<void>> stream_state::close(counted_ptr<stream_state> self) {
  constexpr literal operation = "close a stream with";
  const activity doing{operation, &self->peer_address_};
  co_await describe_as{doing};
  self->finish();
  result<message> unread = message{};
  while (unread) unread = co_await await_message(self);
  if (unread != errc::end_of_stream) co_return unread.error().with_operation(operation);
  if (self->side_ == role::accepting) co_return {};
  while (!self->outcome_) {
    const result<void> waited = co_await next_signal(self->may_receive_);
    if (!waited && !self->outcome_) co_return self->with_context(waited.error(), operation);
  }
  if (!*self->outcome_) co_return self->with_context(self->outcome_->error(), operation);
  co_return {};
}

void stream_state::conclude(const result<void>& outcome) noexcept {
  if (outcome_) return;
  outcome_ = outcome == errc::end_of_stream ? outcome.error().with_code(errc::aborted) : outcome;
  inbox_.shut();
  if (large_send_ != nullptr) large_send_->request_stop();
  updating_.reset();
  outbox_.shut();
  work_.cancel();
  may_send_.set();
  may_receive_.set();
  on_ended();
}

void stream_state::abort(const error& reason) noexcept {
  const bool was_open = !outcome_;
  if (outcome_ && *outcome_) outcome_.reset();
  inbox_.discard();
  conclude(reason);
  if (was_open) on_abort(outcome_->error());
}

}  // namespace adverb::detail
