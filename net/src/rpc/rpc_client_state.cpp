#include "rpc_client_state.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

#include <fmt/format.h>

#include "channel/channel_state.hpp"
#include "channel/grant/grant_state.hpp"

namespace adverb::detail {
namespace {

error handler_failure(errc code, std::string_view text) {
  // A later version may have more codes.
  if (code < errc::cancelled || code > errc::system) code = errc::remote_failure;
  text = text.substr(0, longest_error_text);
  // Escaped, because the peer chose these bytes.
  return error{code}
      .with_cause(fmt::format("the server says {:?}", text))
      .with_attachment(handler_error{std::string{text}});
}

}  // namespace

rpc_client_state::rpc_client_state(channel connection, std::uint32_t max_calls)
    : connection_(std::move(connection)), call_permits_(max_calls) {
  reply_.call_instead_of_resuming(callback<>::to<&rpc_client_state::on_received>(this));
  receive_replies();
}

void rpc_client_state::on_handle_gone() noexcept {
  if (free_slots_.size() < slots_.size() || !cancels_going_.empty()) connection_.abort();
  fail(errc::closed);
}

std::uint32_t rpc_client_state::open(open_call& call) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.push_back({.id = free_slots_.back()});
  }
  slot& chosen = slots_[free_slots_.back()];
  free_slots_.pop_back();
  chosen = {.id = chosen.id + max_call_slots, .taken = true, .caller = &call};
  return chosen.id;
}

void rpc_client_state::retract(std::uint32_t id) noexcept {
  note_rare_state("call retracted unsent");
  slot& unused = slots_[id % max_call_slots];
  if (unused.taken && unused.id == id) finish(unused, error{errc::cancelled});
}

void rpc_client_state::cancel(std::uint32_t id) {
  note_rare_state("call cancelled");
  const auto wire = short_header{rpc_kind::cancel, id}.encode();
  cancels_waiting_.insert(cancels_waiting_.end(), wire.begin(), wire.end());
  if (cancels_going_.empty()) send_cancels();
}

void rpc_client_state::send_cancels() noexcept {
  const std::size_t most_bytes =
      connection_.max_message_bytes() / short_header::wire_size * short_header::wire_size;
  for (cancels_going_.clear(); !cancels_waiting_.empty(); cancels_going_.clear()) {
    const auto first = cancels_waiting_.end() -
                       static_cast<std::ptrdiff_t>(std::min(most_bytes, cancels_waiting_.size()));
    cancels_going_.assign(first, cancels_waiting_.end());
    cancels_waiting_.erase(first, cancels_waiting_.end());
    cancelling_.emplace(connection_.send(cancels_going_));
    cancelling_->call_instead_of_resuming(callback<>::to<&rpc_client_state::send_cancels>(this));
    if (!cancelling_->start(false)) return note_rare_state("cancel waits for credit");
  }
}

void rpc_client_state::receive_replies() noexcept {
  while (!failure_ && reply_.start(false)) take_reply();
}

void rpc_client_state::on_received() noexcept {
  take_reply();
  receive_replies();
}

void rpc_client_state::take_reply() noexcept {
  result<message> reply = reply_.await_resume();
  if (!reply) {
    if (reply != errc::end_of_stream) return fail(reply.error());
    return fail(error{errc::disconnected}.with_cause("the server closed the connection"));
  }
  const std::optional<short_header> header = short_header::decode(reply->bytes());
  const std::uint32_t index = header ? header->id % max_call_slots : max_call_slots;
  if (index >= slots_.size() || !slots_[index].taken || slots_[index].id != header->id ||
      (header->kind != rpc_kind::reply && header->kind != rpc_kind::failure)) {
    // Its end comes back here, as a failed receive.
    return channel_state::of(connection_).on_violation("the server sent a reply to no call");
  }
  reply->remove_prefix(short_header::wire_size);
  if (header->kind == rpc_kind::failure) reply = handler_failure(header->code, reply->text());
  finish(slots_[index], std::move(reply));
}

void rpc_client_state::finish(slot& ended, result<message> outcome) noexcept {
  if (open_call* const call = std::exchange(ended.caller, nullptr)) {
    // A reply follows the handler's last use of the memory. A failed connection says nothing of it.
    if (!failure_) {
      for (const grant& each : call->grants) grant_state::of(each).mark_released();
    }
    call->outcome = std::move(outcome);
    call->answered.set();
  } else if (!failure_) {
    note_rare_state("reply to an abandoned call");
  }
  ended.taken = false;
  free_slots_.push_back(ended.id % max_call_slots);
  call_permits_.release();
}

void rpc_client_state::fail(const error& reason) noexcept {
  if (!failure_) failure_ = reason;
  for (slot& each : slots_) {
    if (each.taken) finish(each, *failure_);
  }
}

}  // namespace adverb::detail
