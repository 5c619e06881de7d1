#include "rpc_client_state.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "channel/channel_state.hpp"
#include "channel/grant/grant_state.hpp"

namespace adverb::detail {
namespace {

[[gnu::noinline]] error handler_failure(errc code, std::string_view text) noexcept {
  // A later version may have more codes.
  if (code < errc::cancelled || code > errc::system) code = errc::remote_failure;
  text = text.substr(0, longest_error_text);
  // Escaped, because the peer chose these bytes.
  error failure = error{code}.with_cause("the server says {:?}", text);
  try {
    return failure.with_attachment(handler_error{std::string{text}});
  } catch (const std::bad_alloc&) {
    return failure;
  }
}

}  // namespace

rpc_client_state::rpc_client_state(channel connection, std::uint32_t max_calls)
    : connection_(std::move(connection)), call_permits_(max_calls) {
  channel_state::of(connection_).reader().survive_full_heap();
  reply_.call_instead_of_resuming(callback<>::to<&rpc_client_state::on_received>(this));
  receive_replies();
}

void rpc_client_state::on_handle_gone() noexcept {
  if (std::ranges::any_of(slots_, &slot::taken) || !cancels_.empty()) connection_.abort();
  fail(errc::closed);
}

[[gnu::noinline]] void rpc_client_state::add_slot() try {
  slots_.push_back({.id = static_cast<std::uint32_t>(slots_.size())});
  first_free_ = slots_.back().id;
} catch (const std::bad_alloc&) {
  call_permits_.release();
  throw;
}

void rpc_client_state::open(open_call& call) {
  if (first_free_ == no_slot) [[unlikely]] {
    add_slot();
  }
  slot& chosen = slots_[first_free_];
  first_free_ = chosen.next_free;
  call.id = chosen.id += max_call_slots;
  chosen.taken = true;
  chosen.caller = &call;
}

void rpc_client_state::retract(std::uint32_t id) noexcept {
  note_rare_state("call retracted unsent");
  slot& unused = slots_[id % max_call_slots];
  if (unused.taken && unused.id == id) finish(unused, error{errc::cancelled});
}

void rpc_client_state::cancel(std::uint32_t id) noexcept try {
  note_rare_state("call cancelled");
  cancel_message& added = cancels_.emplace_front(*this, id);
  added.place = cancels_.begin();
  pending_send& send = added.send.make_pending();
  send.call_instead_of_resuming(callback<>::to<&cancel_message::forget>(&added));
  if (send.start(false)) return added.forget();
  note_rare_state("cancel waits for credit");
} catch (const std::bad_alloc&) {
  // The handler runs to its end, and its reply is dropped.
  note_rare_state("no memory for a cancel");
}

rpc_client_state::cancel_message::cancel_message(rpc_client_state& client,
                                                 std::uint32_t id) noexcept
    : owner(client),
      wire(short_header{rpc_kind::cancel, id}.encode()),
      send(client.connection_.send(wire)) {}

void rpc_client_state::receive_replies() noexcept {
  while (!failure_ && reply_.start(false)) take_reply();
}

[[gnu::flatten]] void rpc_client_state::on_received() noexcept {
  take_reply();
  receive_replies();
}

void rpc_client_state::take_reply() noexcept {
  result<message> reply = reply_.await_resume();
  if (!reply) return on_receive_failed(reply.error());
  const std::optional<short_header> header = short_header::decode(reply->bytes());
  slot* const answered = slot_answered_by(header);
  if (answered == nullptr) return;
  reply->remove_prefix(short_header::wire_size);
  if (header->kind == rpc_kind::failure) reply = handler_failure(header->code, reply->text());
  finish(*answered, std::move(reply));
}

rpc_client_state::slot* rpc_client_state::slot_answered_by(
    const std::optional<short_header>& header) noexcept {
  const std::uint32_t index = header ? header->id % max_call_slots : max_call_slots;
  if (index < slots_.size() && slots_[index].taken && slots_[index].id == header->id &&
      (header->kind == rpc_kind::reply || header->kind == rpc_kind::failure)) [[likely]] {
    return &slots_[index];
  }
  // Its end comes back here, as a failed receive.
  channel_state::of(connection_).on_violation("the server sent a reply to no call");
  return nullptr;
}

[[gnu::noinline]] void rpc_client_state::on_receive_failed(const error& reason) noexcept {
  if (const auto dropped = channel_state::of(connection_).reader().take_dropped_head()) {
    reply_.failure.reset();
    if (slot* const answered = slot_answered_by(short_header::decode(*dropped))) {
      finish(*answered, reason);
    }
  } else if (reason == errc::end_of_stream) {
    fail(error{errc::disconnected}.with_cause("the server closed the connection"));
  } else {
    fail(reason);
  }
}

void rpc_client_state::finish(slot& ended, result<message>&& outcome) noexcept {
  if (open_call* const call = std::exchange(ended.caller, nullptr)) {
    // A reply follows the handler's last use of the memory. A failed connection says nothing of it.
    if (call->lent && !failure_) {
      for (const grant& each : call->lent->grants) grant_state::of(each).mark_released();
    }
    call->outcome.emplace(std::move(outcome));
    call->end_wait();
  } else if (!failure_) {
    note_rare_state("reply to an abandoned call");
  }
  ended.taken = false;
  ended.next_free = std::exchange(first_free_, ended.id % max_call_slots);
  call_permits_.release();
}

void rpc_client_state::fail(const error& reason) noexcept {
  if (!failure_) failure_ = reason;
  for (slot& each : slots_) {
    if (each.taken) finish(each, *failure_);
  }
}

}  // namespace adverb::detail
