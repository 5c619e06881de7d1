#include "segment_state.hpp"

#include <adverb/runtime/internal/rare_state.hpp>

namespace adverb::detail::transfers {

result<void> check_peer_access(access allowed) {
  if (allowed != access::local && has(access::remote_read | access::remote_write, allowed))
    return {};
  return error{errc::invalid_argument}.with_cause(
      "the access must be remote_read, remote_write or both");
}

// Segments

segment_state::segment_state(counted_ptr<catalog> offered, std::uint64_t serial,
                             std::string_view name, registered_slice memory, access allowed,
                             std::optional<mapped_memory> mapped)
    : catalog_(std::move(offered)),
      serial_(serial),
      name_(name),
      memory_(memory),
      allowed_(allowed),
      mapped_(std::move(mapped)) {
  // Both entries are allocated before either is added.
  decltype(catalog::by_serial) entry{{serial_, this}};
  catalog_->by_name.emplace(name_, this);
  catalog_->by_serial.merge(entry);
}

void segment_state::on_handle_gone() noexcept {
  withdraw_now();
  hold_ = {};
  if (!mapped_) return;
  const segment_file file = std::move(mapped_->file);
  mapped_.reset();
  file.discard();
}

void segment_state::describe(reply& answer) const noexcept {
  answer.allowed = allowed_;
  answer.cpu_accessible = memory_.cpu_accessible();
  answer.run = catalog_->run;
  answer.segment = serial_;
  answer.address = memory_.address();
  answer.size = memory_.size();
  if (mapped_) answer.file = mapped_->file.location();
}

result<lease> segment_state::lend(std::vector<byte_range> ranges, layering layers, access allowed,
                                  duration term) {
  if (is_withdrawn_) return error{errc::withdrawn};
  if (const result<void> valid = check_peer_access(allowed); !valid) return valid.error();
  if (!has(allowed_, allowed)) {
    return error{errc::local_access}.with_cause("the segment does not allow that access");
  }
  if (term <= duration::zero()) {
    return error{errc::invalid_argument}.with_cause("the term must be positive");
  }
  const lease_identity identity{catalog_->run, serial_, catalog_->next_serial(), allowed};
  return lease{make_counted<lease_state>(counted_ptr{this}, identity.serial, allowed,
                                         deadline_after(term),
                                         lease_token::encode(identity, std::move(ranges), layers))};
}

lease_state* segment_state::find_lease(std::uint64_t serial) const noexcept {
  const auto found = leases_.find(serial);
  return found == leases_.end() || found->second->has_expired() ? nullptr : found->second;
}

open_write* segment_state::first_write(std::optional<std::uint64_t> of_lease) noexcept {
  for (open_write& each : writes_) {
    if (!of_lease || each.lease == *of_lease) return &each;
  }
  return nullptr;
}

task<void> segment_state::stop_writes(std::optional<std::uint64_t> of_lease, errc reason) {
  try {
    while (open_write* const found = first_write(of_lease)) {
      note_rare_state("open WRITE fenced by its owner");
      const counted_ptr<open_write> stopped{found};
      const std::vector<counted_ptr<served_rail>> rails = stopped->rails;
      for (const counted_ptr<served_rail>& each : rails) each->cut();
      for (const counted_ptr<served_rail>& each : rails) co_await each->fence();
      stopped->close(error{reason});
    }
  } catch (const std::bad_alloc&) {
    stop_writes_now(of_lease, reason);
  }
}

void segment_state::stop_writes_now(std::optional<std::uint64_t> of_lease, errc reason) noexcept {
  while (open_write* const found = first_write(of_lease)) {
    for (const counted_ptr<served_rail>& each : found->rails) each->fence_now();
    found->close(error{reason});
  }
}

void segment_state::leave_catalog() noexcept {
  if (std::exchange(is_withdrawn_, true)) return;
  catalog_->by_name.erase(name_);
  catalog_->by_serial.erase(serial_);
  while (!leases_.empty()) leases_.begin()->second->settle(error{errc::withdrawn});
}

task<void> segment_state::withdraw(counted_ptr<segment_state> self) {
  self->leave_catalog();
  try {
    co_await self->stop_writes(std::nullopt, errc::withdrawn);
  } catch (const std::bad_alloc&) {
    self->withdraw_now();
  }
  self->watch_.stop();
}

void segment_state::withdraw_now() noexcept {
  leave_catalog();
  stop_writes_now(std::nullopt, errc::withdrawn);
  watch_.stop();
}

// Leases

lease_state::lease_state(counted_ptr<segment_state> segment, std::uint64_t serial, access allowed,
                         time_point deadline, std::vector<std::byte> token)
    : segment_(std::move(segment)),
      serial_(serial),
      allowed_(allowed),
      deadline_(deadline),
      token_(std::move(token)) {
  segment_->leases_.emplace(serial_, this);
}

void lease_state::settle(const result<void>& outcome) noexcept {
  if (settled_.is_set()) return;
  segment_->leases_.erase(serial_);
  outcome_ = outcome;
  settled_.set();
}

void lease_state::settle_unreleased() noexcept {
  if (settled_.is_set()) return;
  settle(has_expired()
             ? error{errc::timed_out}.with_cause("the peer did not release it in its term")
             : error{errc::cancelled}.with_cause("it was revoked"));
}

task<result<void>> lease_state::end(counted_ptr<lease_state> self, bool waits_for_peer) {
  constexpr literal operation = "end a lease of";
  const activity doing{operation, &self->segment_->name()};
  co_await describe_as{doing};
  promise_base* const own = co_await this_promise{};
  if (waits_for_peer) {
    stop_boundary term{*own, duration::zero()};
    term.stop_at(self->deadline_);
    static_cast<void>(co_await self->settled_.wait());
  }
  self->settle_unreleased();
  try {
    if (self->allows(access::remote_write))
      co_await self->segment_->stop_writes(self->serial_, errc::lease_ended);
  } catch (const std::bad_alloc&) {
    self->revoke_now();
  }
  if (self->outcome_) co_return {};
  co_return self->outcome_.error().with_operation(operation).with_peer(self->segment_->name());
}

void lease_state::revoke_now() noexcept {
  settle_unreleased();
  if (allows(access::remote_write)) segment_->stop_writes_now(serial_, errc::lease_ended);
}

}  // namespace adverb::detail::transfers
