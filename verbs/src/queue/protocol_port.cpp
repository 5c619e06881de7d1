#include <adverb/verbs/internal/protocol_port.hpp>

#include "queue_pair_state.hpp"

namespace adverb::detail {
namespace {

template <class Entry>
[[gnu::always_inline]] inline refusal lay_out(const request_rules& rules, Entry& entry, opcode kind,
                                              registered_slice memory) noexcept {
  const refusal unbound = bind(rules, kind, memory, *entry.native.sg_list);
  if (unbound != refusal::none) return unbound;
  const list_summary list{memory.size(), 1, cpu_can_read(memory)};
  if constexpr (std::is_same_v<Entry, send_entry>) {
    return seal(rules, entry, send_flags::none, list);
  } else {
    return seal(rules, entry, list);
  }
}

}  // namespace

protocol_port::protocol_port(const queue_pair& connection, callback<> on_ended) noexcept
    : owner_(connection.state_.share()) {
  owner_->call_when_ended(on_ended);
}

bool protocol_port::post_receive(standing_request<receive_entry>& work,
                                 registered_slice into) const noexcept {
  work.request_.rewind();
  return owner_->submit(work.request_, lay_out(owner_->rules(), work.entry_, opcode::recv, into));
}

bool protocol_port::post_send(standing_request<send_entry>& work,
                              registered_slice from) const noexcept {
  work.request_.rewind();
  write_header(work.entry_, {opcode::send});
  const refusal why_not = lay_out(owner_->rules(), work.entry_, opcode::send, from);
  work.entry_.may_wait = false;
  if (why_not != refusal::none || !owner_->takes_sends())
    return owner_->submit(work.request_, why_not);
  owner_->enqueue(work.request_, work.entry_);
  return true;
}

bool protocol_port::post_read(standing_request<send_entry>& work, registered_slice into,
                              remote_slice from) const noexcept {
  work.request_.rewind();
  write_header(work.entry_, {.kind = opcode::read, .remote = from});
  return owner_->submit(work.request_, lay_out(owner_->rules(), work.entry_, opcode::read, into));
}

void protocol_port::ring_doorbells() const noexcept { owner_->ring_doorbells(); }
void protocol_port::count_credit_stall() const noexcept { owner_->count_credit_stall(); }

void protocol_port::end_soon(const error& reason) const noexcept { owner_->on_failure(reason); }

error protocol_port::with_context(const error& failure, literal operation) const {
  return owner_->with_context(failure, operation);
}

}  // namespace adverb::detail
