#include <adverb/verbs/internal/protocol_port.hpp>

#include "bulk_transfer.hpp"
#include "queue_pair_state.hpp"
#include "request_checks.hpp"
#include "request_errors.hpp"

namespace adverb::detail {
namespace {

template <class Entry>
[[gnu::always_inline]] inline bool post_one(queue_pair_state& owner, work_queue<Entry>& queue,
                                            Entry& entry, opcode kind,
                                            registered_slice memory,
                                            send_flags flags = send_flags::none) noexcept {
  const request_rules& rules = owner.rules();
  const list_summary list{memory.size(), 1, cpu_can_read(memory)};
  post_error why_not = bind(rules, kind, memory, *entry.native.sg_list);
  if constexpr (Entry::is_send) {
    if (why_not == post_error::none) why_not = finalize(rules, entry, flags, list);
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

protocol_port::protocol_port(const queue_pair& connection, callback<> on_ended,
                             callback<connection_counters&> add_counters) noexcept
    : owner_(connection.state_.share()) {
  owner_->on_ended = on_ended;
  owner_->add_protocol_counters = add_counters;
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

bool protocol_port::post_one_sided(standing_request<send_entry>& work, opcode kind,
                                   const transfer& piece, send_flags flags) const noexcept {
  write_header(work.entry_, {.kind = kind, .remote = piece.remote});
  return post_one(*owner_, owner_->sends(), work.entry_, kind, piece.local,
                  flags | send_flags::signalled);
}

result<void> protocol_port::check(opcode kind, std::span<const transfer> parts) const {
  return check_transfer(*owner_, kind, parts);
}

error protocol_port::failure_of(const standing_request<send_entry>& work) const {
  return owner_->failure_of(work.entry_).error();
}

error protocol_port::loss(opcode kind) const {
  return with_context(owner_->status().loss(), phrase_for(kind));
}

activity protocol_port::describe(opcode kind) const noexcept { return owner_->describe(kind); }
link_progress protocol_port::progress() const noexcept { return owner_->progress(); }
byte_link* protocol_port::link() const noexcept { return owner_->link(); }

void protocol_port::ring_doorbells() const noexcept {
  owner_->receives().post_now();
  owner_->sends().post_now();
}

void protocol_port::end_soon(const error& reason) const noexcept { owner_->status().fail(reason); }

error protocol_port::with_context(const error& failure, literal operation) const {
  return owner_->status().with_context(failure, operation);
}

}  // namespace adverb::detail
