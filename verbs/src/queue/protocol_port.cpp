#include <adverb/verbs/internal/protocol_port.hpp>

#include "bulk_transfer.hpp"
#include "queue_pair_state.hpp"
#include "request_errors.hpp"

namespace adverb::detail {

protocol_port::protocol_port(const queue_pair& connection, callback<> on_ended,
                             callback<connection_counters&> add_counters) noexcept
    : owner_(queue_pair_state::of(connection)) {
  owner_->on_ended = on_ended;
  owner_->add_protocol_counters = add_counters;
}

bool protocol_port::post_one_sided(standing_request<send_entry>& work, opcode kind,
                                   const transfer& piece, send_flags flags) const noexcept {
  const post_error why_not =
      lay_out(owner_->rules(), {kind, flags | send_flags::signalled, piece.remote},
              {&piece.local, 1}, work.entry_, {&work.element_, 1});
  work.entry_.state = {};
  return owner_->submit({&work.entry_, 1}, why_not);
}

bool protocol_port::post_local(standing_request<send_entry>& work,
                               const ibv_send_wr& request) const noexcept {
  work.entry_.native = request;
  work.entry_.state = {};
  return owner_->submit({&work.entry_, 1}, post_error::none);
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
const queue_pair_options& protocol_port::options() const noexcept { return owner_->options(); }
link_progress protocol_port::progress() const noexcept { return owner_->progress(); }
byte_link* protocol_port::link() const noexcept { return owner_->link(); }

bool protocol_port::is_ending() const noexcept { return owner_->status().is_ending(); }

void protocol_port::call_when_ending(callback<> action) const noexcept {
  owner_->sends().on_ending = action;
}

void protocol_port::drop_before_queue_pair(std::shared_ptr<void> object) const noexcept {
  owner_->drop_first(std::move(object));
}

void protocol_port::finish_ending() const noexcept { owner_->finish_failing(); }

void protocol_port::ring_doorbells() const noexcept {
  owner_->receives().post_now();
  owner_->sends().post_now();
}

void protocol_port::end_soon(const error& reason) const noexcept { owner_->status().fail(reason); }

void protocol_port::refuse_if_short(const error& failure) const noexcept {
  owner_->refuse_if_short(failure);
}

void protocol_port::set_reason_for_end(const error& reason) const noexcept {
  owner_->status().set_reason(reason);
}

error protocol_port::with_context(const error& failure, literal operation) const {
  return owner_->status().with_context(failure, operation);
}

}  // namespace adverb::detail
