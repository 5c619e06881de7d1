#include "rpc_client_state.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>

#include "stream_state.hpp"

namespace adverb::detail {

rpc_client_state::rpc_client_state(channel connection, rpc_terms terms)
    : connection_(std::move(connection)), terms_(terms) {
  control_.survive_full_heap();
  receive_replies();
}

void rpc_client_state::on_handle_gone() noexcept {
  if (outlives_handle_) return;
  if (std::ranges::any_of(slots_, &slot::taken) || !notices_.empty()) connection_.abort();
  fail(errc::closed);
}

// Making calls

[[gnu::noinline]] task<result<void>> rpc_client_state::admit() {
  const result<void> acquired = co_await call_permits_.acquire();
  if (!acquired || !refusal_) co_return acquired;
  call_permits_.release();
  co_return *refusal_;
}

[[gnu::noinline]] void rpc_client_state::add_slot() try {
  slots_.push_back({.id = static_cast<std::uint32_t>(slots_.size())});
  first_free_ = slots_.back().id;
} catch (const std::bad_alloc&) {
  call_permits_.release();
  throw;
}

std::uint32_t rpc_client_state::open_slot(open_call* caller) {
  if (first_free_ == no_slot) [[unlikely]] {
    add_slot();
  }
  slot& chosen = slots_[first_free_];
  first_free_ = chosen.next_free;
  chosen.taken = true;
  chosen.caller = caller;
  return chosen.id += max_call_slots;
}

void rpc_client_state::attach(stream_state& stream) noexcept {
  slots_[stream.id() % max_call_slots].stream = &stream;
}

void rpc_client_state::retract(std::uint32_t id) noexcept {
  note_rare_state("call retracted unsent");
  slot& unused = slots_[id % max_call_slots];
  if (unused.taken && unused.id == id) finish(unused, error{errc::cancelled});
}

void rpc_client_state::cancel(std::uint32_t id) noexcept try {
  note_rare_state("call cancelled");
  notices_.send(message::copy_of(short_header{rpc_kind::cancel, id}.encode()));
} catch (const std::bad_alloc&) {
  // The handler runs to its end, and its reply is dropped.
  note_rare_state("no memory for a cancel");
}

void rpc_client_state::abort_stream(std::uint32_t id, const error& reason) noexcept try {
  note_rare_state("stream aborted by its client");
  slots_[id % max_call_slots].stream = nullptr;
  notices_.send(encode_failure({rpc_kind::failure, id}, reason, has(rpc_feature::outcomes),
                               connection_.max_message_bytes()));
} catch (const std::bad_alloc&) {
  // Its handler would wait for ever.
  control_.fail(out_of_memory());
}

// Taking answers

void rpc_client_state::receive_replies() noexcept {
  while (!has_failed_ && reply_.start()) take_reply();
}

[[gnu::flatten]] void rpc_client_state::on_received() noexcept {
  take_reply();
  receive_replies();
}

void rpc_client_state::take_reply() noexcept {
  result<message> reply = reply_.take();
  if (!reply) return on_receive_failed(reply.error());
  const std::optional<short_header> header = short_header::decode(reply->bytes());
  slot* const answered = slot_named_by(header);
  if (answered == nullptr || header->kind != rpc_kind::reply) [[unlikely]] {
    return take_other(header, std::move(reply));
  }
  reply->remove_prefix(short_header::wire_size);
  finish(*answered, std::move(reply));
}

rpc_client_state::slot* rpc_client_state::slot_named_by(
    const std::optional<short_header>& header) noexcept {
  const std::uint32_t index = header ? header->id % max_call_slots : max_call_slots;
  const bool is_open =
      index < slots_.size() && slots_[index].taken && slots_[index].id == header->id;
  return is_open ? &slots_[index] : nullptr;
}

[[gnu::noinline]] void rpc_client_state::take_other(std::optional<short_header> header,
                                                    result<message> content) noexcept {
  if (header && header->kind == rpc_kind::stopping && has(rpc_feature::outcomes)) {
    return on_stopping(*header);
  }
  slot* const named = slot_named_by(header);
  if (named != nullptr && (header->kind == rpc_kind::reply || header->kind == rpc_kind::failure)) {
    if (!content) return finish(*named, std::move(content));
    content->remove_prefix(short_header::wire_size);
    return finish(*named, decode_failure(*header, content->bytes(), role::accepting));
  }
  if (named == nullptr || named->caller != nullptr || !is_within_stream(header->kind)) {
    // The connection's end comes back here, as a failed receive.
    return control_.fail(violation("the server sent a reply to no call"));
  }
  if (named->stream == nullptr) return;
  if (!content) return named->stream->abort(content.error());
  named->stream->on_message(header->kind, std::move(*content));
}

void rpc_client_state::on_stopping(const short_header& header) noexcept {
  if (!refusal_) {
    refusal_ = error{errc::disconnected}.with_cause("the server is stopping");
    // Each caller that waits for a permit passes this one on, as it is refused.
    call_permits_.release();
  }
  if (!header.has(short_header::never_started)) return;
  if (std::ranges::any_of(slots_, &slot::taken))
    note_rare_state("call crossed a server's last word");
  finish_all(refusal_->with_attachment(not_executed{}));
}

[[gnu::noinline]] void rpc_client_state::on_receive_failed(const error& reason) noexcept {
  if (const auto dropped = control_.take_dropped_head()) {
    take_other(short_header::decode(*dropped), reason);
  } else if (reason == errc::end_of_stream) {
    fail(error{errc::disconnected}.with_cause("the server closed the connection"));
  } else {
    fail(reason);
  }
}

void rpc_client_state::finish(slot& ended, result<message>&& outcome) noexcept {
  if (open_call* const call = std::exchange(ended.caller, nullptr)) {
    // A reply follows the handler's last use of the memory. A failed connection says nothing of it.
    if (call->lent && !has_failed_) {
      for (grant& each : call->lent->grants) each.mark_released();
    }
    call->outcome.emplace(std::move(outcome));
    call->end_wait();
  } else {
    finish_without_caller(ended, outcome);
  }
  ended.taken = false;
  ended.next_free = std::exchange(first_free_, ended.id % max_call_slots);
  call_permits_.release();
}

[[gnu::noinline]] void rpc_client_state::finish_without_caller(
    slot& ended, const result<message>& outcome) noexcept {
  if (stream_state* const stream = std::exchange(ended.stream, nullptr)) {
    stream->conclude(outcome ? result<void>{} : as_callers_error(outcome.error()));
  } else if (!has_failed_) {
    note_rare_state("reply to an abandoned call");
  }
}

void rpc_client_state::finish_all(const error& reason) noexcept {
  for (slot& each : slots_) {
    if (each.taken) finish(each, reason);
  }
}

void rpc_client_state::fail(const error& reason) noexcept {
  if (!std::exchange(has_failed_, true)) refusal_ = reason;
  finish_all(*refusal_);
}

}  // namespace adverb::detail
