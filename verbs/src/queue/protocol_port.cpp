#include <adverb/verbs/internal/protocol_port.hpp>

#include "queue_pair_state.hpp"
#include "request_checks.hpp"

namespace adverb::detail {
namespace {

template <class Entry>
[[gnu::always_inline]] inline bool post_one(queue_pair_state& owner, work_queue<Entry>& queue,
                                            Entry& entry, opcode kind,
                                            registered_slice memory) noexcept {
  const request_rules& rules = owner.rules();
  const list_summary list{memory.size(), 1, cpu_can_read(memory)};
  post_error why_not = bind(rules, kind, memory, *entry.native.sg_list);
  if constexpr (Entry::is_send) {
    if (why_not == post_error::none) why_not = finalize(rules, entry, send_flags::none, list);
  } else {
    if (why_not == post_error::none) why_not = finalize(rules, entry, list);
  }
  entry.state = {.stage = entry_stage::in_flight};
  scheduler* const here = scheduler::of_this_thread();
  pending_requests<Entry>& pending = owner.pending<Entry>();
  if (why_not != post_error::none || !pending.is_open_to(here)) [[unlikely]] {
    return queue.submit({&entry, 1}, why_not, false);
  }
  pending.push(entry, is_fetch(kind), static_cast<std::uint32_t>(list.bytes), *here);
  return true;
}

}  // namespace

protocol_port::protocol_port(const queue_pair& connection, callback<> on_ended) noexcept
    : owner_(connection.state_.share()) {
  owner_->on_ended = on_ended;
}

bool protocol_port::post_receive(standing_request<receive_entry>& work,
                                 registered_slice into) const noexcept {
  return post_one(*owner_, owner_->receives(), work.entry_, opcode::recv, into);
}

bool protocol_port::post_send(standing_request<send_entry>& work,
                              registered_slice from) const noexcept {
  write_header(work.entry_, {opcode::send});
  return post_one(*owner_, owner_->sends(), work.entry_, opcode::send, from);
}

bool protocol_port::post_read(standing_request<send_entry>& work, registered_slice into,
                              remote_slice from) const noexcept {
  write_header(work.entry_, {.kind = opcode::read, .remote = from});
  return post_one(*owner_, owner_->sends(), work.entry_, opcode::read, into);
}

void protocol_port::ring_doorbells() const noexcept {
  owner_->receives().post_now();
  owner_->sends().post_now();
}

void protocol_port::count_credit_stall() const noexcept { ++owner_->credit_stalls; }

void protocol_port::end_soon(const error& reason) const noexcept { owner_->status().fail(reason); }

error protocol_port::with_context(const error& failure, literal operation) const {
  return owner_->status().with_context(failure, operation);
}

}  // namespace adverb::detail
