#include "call_table.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

namespace adverb::detail {

[[gnu::noinline]] bool call_table::check_unusual_slot(std::uint32_t id) {
  const call_slot* const named = slot_of(id);
  if (named != nullptr && (named->call == nullptr || named->call->answered)) return true;
  control_.fail(violation("the client made a call in a slot that is not free"));
  return false;
}

call_slot* call_table::slot_of(std::uint32_t id) {
  const std::uint32_t index = id % max_call_slots;
  if (index >= max_calls_) return nullptr;
  if (index >= slots_.size()) slots_.resize(index + 1);
  return &slots_[index];
}

[[gnu::noinline]] void call_table::on_message(message arrived) {
  const std::optional<short_header> header = short_header::decode(arrived.bytes());
  if (!is_for_stream(header)) return take_cancels(arrived.bytes());
  stream_state* const stream = stream_of(header->id);
  if (stream == nullptr) return note_rare_state("message for a stream that has ended");
  if (header->kind != rpc_kind::failure)
    return stream->on_message(header->kind, std::move(arrived));
  arrived.remove_prefix(short_header::wire_size);
  stream->abort(decode_failure(*header, arrived.bytes(), role::connecting));
}

void call_table::on_dropped(std::span<const std::byte> head, const error& reason) {
  const std::optional<short_header> header = short_header::decode(head);
  if (!is_for_stream(header)) return take_cancels(head);
  if (stream_state* const stream = stream_of(header->id)) stream->abort(reason);
}

void call_table::end_streams(const error& reason) noexcept {
  for (const call_slot& each : slots_) {
    if (each.call != nullptr && each.call->stream) (*each.call->stream)->abort(reason);
  }
}

bool call_table::is_for_stream(const std::optional<short_header>& header) const noexcept {
  return has_streams_ && header &&
         (header->kind == rpc_kind::failure || is_within_stream(header->kind));
}

stream_state* call_table::stream_of(std::uint32_t id) noexcept {
  const std::uint32_t index = id % max_call_slots;
  const served_call* const call = index < slots_.size() ? slots_[index].call : nullptr;
  return call != nullptr && call->header.id == id && call->stream ? &*call->stream->share()
                                                                  : nullptr;
}

void call_table::take_cancels(std::span<const std::byte> bytes) {
  do {
    const std::optional<short_header> header = short_header::decode(bytes);
    if (!header || header->kind != rpc_kind::cancel) {
      return control_.fail(violation("the client sent neither a call nor a cancel"));
    }
    cancel(header->id);
    bytes = bytes.subspan(short_header::wire_size);
  } while (!bytes.empty());
}

void call_table::cancel(std::uint32_t id) {
  call_slot* const named = slot_of(id);
  if (named == nullptr) return;
  served_call* const call = named->call;
  if (call == nullptr || call->header.id != id) {
    named->unmatched_cancel = id;
  } else if (call->stop) {
    if (!call->answered) note_rare_state("handler stopped by a cancel");
    call->stop->request_stop();
  }
}

}  // namespace adverb::detail
