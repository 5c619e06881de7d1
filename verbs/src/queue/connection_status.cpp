#include "connection_status.hpp"

#include <atomic>

#include "core/status_errors.hpp"

namespace adverb::detail {

std::uint64_t connection_status::new_id() noexcept {
  static constinit std::atomic<std::uint64_t> last = 0;
  return ++last;
}

void connection_status::advance_to(connection_phase next) noexcept {
  if (next <= phase_) return;
  phase_ = next;
  on_change_();
}

void connection_status::finish_handshake(connection_info& agreed) noexcept {
  if (info_.side == role::connecting) info_.peer_private_data = std::move(agreed.peer_private_data);
  info_.peer_serves_reads = agreed.peer_serves_reads;
  was_connected_ = true;
  settled_.set();
  advance_to(flushed_ ? connection_phase::failing : connection_phase::connected);
}

void connection_status::fail(const error& reason) noexcept {
  set_reason(reason);
  advance_to(connection_phase::failing);
}

void connection_status::fail_by_cqe(completion_status status, opcode kind) noexcept {
  if (status == completion_status::flushed) {
    flushed_ = true;
    // Soft-iWARP flushes before it reports a rejection, and only that report has the reason.
    if (phase_ != connection_phase::establishing) advance_to(connection_phase::failing);
    return;
  }
  count_error();
  fail(explain(status, kind));
}

void connection_status::set_ended(const error& reason) noexcept {
  set_reason(reason);
  advance_to(connection_phase::ended);
}

void connection_status::announce_end() noexcept {
  settled_.set();
  ended_.set();
}

result<void> connection_status::health() const {
  if (!is_ending()) return {};
  return with_context(reason_.value_or(errc::disconnected), "connection with");
}

error connection_status::loss() const {
  if (!reason_) return errc::disconnected;
  if (*reason_ == errc::disconnected || *reason_ == errc::closed) return *reason_;
  return error{errc::disconnected}.with_cause("{}", *reason_);
}

error connection_status::with_context(const error& failure, literal operation) const {
  return failure.with_operation(operation).with_peer(info_.peer_address);
}

}  // namespace adverb::detail
