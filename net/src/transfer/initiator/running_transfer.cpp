#include "running_transfer.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/sleep.hpp>
#include <adverb/runtime/stop.hpp>

#include <chrono>
#include <cstring>
#include <memory>

#include "transfer_terms.hpp"

namespace adverb::detail::transfers {
namespace {

/// How long a transfer that was asked to stop waits for its confirmation.
constexpr std::chrono::milliseconds confirmation_grace{100};
/// A copy through a mapping lets the reactor have a turn after so much.
constexpr std::uint64_t mapped_bytes_per_turn = 1U << 20U;

/// The pages may then be in use for something else.
bool is_owners_refusal(const result<void>& outcome) noexcept {
  return outcome == errc::lease_ended || outcome == errc::withdrawn ||
         outcome == errc::peer_restarted;
}

/// One transfer's steps.
///
/// A WRITE first tells the owner, which can then fence it. A READ needs only keys. Both end by
/// asking whether the segment and the lease are still valid: neither becomes valid again, so then
/// they were throughout.
class running_transfer : pinned {
 public:
  running_transfer(counted_ptr<peer_state> peer, counted_ptr<checked_plan> plan,
                   transfer_terms terms)
      : kept_(std::move(peer), std::move(plan)), terms_(std::move(terms)) {}

  /// After this, a later WRITE may begin: the owner gets its request behind this one's last.
  ~running_transfer() {
    if (is_open_at_owner_) peer_.post(request_of(request_kind::abandon));
    if (write_ != 0) peer_.write_permits.release();
  }

  task<result<void>> run() {
    promise_base* const self = co_await this_promise{};
    result<void> outcome;
    try {
      outcome = co_await move_pages();
    } catch (const std::bad_alloc&) {
      outcome = out_of_memory();
    }
    if (!outcome) {
      work_.fail(outcome.error());
      work_.unlink();
      const stop_boundary unstoppable{*self, duration::max()};
      while (work_.is_in_flight()) {
        work_.changed.reset();
        static_cast<void>(co_await work_.changed.wait());
      }
    }

    // What a WRITE has done is in the segment, but a READ may have seen later bytes.
    bool trusts_done = plan_.is_write();
    if (outcome || (outcome == errc::cancelled && !trusts_done && work_.bytes_done() > 0)) {
      result<void> confirmed = out_of_memory();
      try {
        confirmed = co_await shield(confirmation_grace, confirm(outcome.has_value()));
      } catch (const std::bad_alloc&) {
        note_rare_state("no memory for a confirmation");
      }
      if (outcome && confirmed) co_return {};
      trusts_done = trusts_done || confirmed;
      if (is_owners_refusal(confirmed)) note_rare_state("transfer was not confirmed");
      if (outcome || is_owners_refusal(confirmed)) outcome = confirmed;
    }
    if (outcome == errc::withdrawn) peer_.segments.forget(plan_.remote);
    const stretch everything{.bytes = plan_.bytes};
    co_return outcome.error().with_attachment(trusts_done && !is_owners_refusal(outcome)
                                                  ? work_.completed()
                                                  : plan_.all_but({&everything, 1}));
  }

 private:
  [[nodiscard]] request request_of(request_kind kind) const noexcept {
    return {.kind = kind,
            .run = plan_.remote.run,
            .segment = plan_.remote.serial,
            .lease = terms_.lease,
            .write = write_};
  }

  task<result<void>> move_pages() {
    result<void> ready;
    if (plan_.is_write()) {
      ready = co_await begin_write();
    } else if (const auto known = peer_.segments.find(plan_.remote)) {
      work_.keys = (*known)->keys;
    } else {
      ready = co_await renew_keys();
    }
    if (!ready) co_return ready;

    const auto known = peer_.segments.find(plan_.remote);
    if (known && may_copy_through((*known)->mapping))
      co_return co_await copy_through((*known)->mapping->bytes());
    co_return co_await move_over_rails();
  }

  [[nodiscard]] bool may_copy_through(const std::optional<segment_file>& mapping) const noexcept {
    // Nothing could stop a copy that a lease's writer is paused in.
    if (plan_.is_write() && terms_.lease != 0) return false;
    return mapping && mapping->serves(plan_.remote.size, plan_.needed()) &&
           plan_.local.cpu_accessible();
  }

  task<result<void>> begin_write() {
    const result<void> admitted = co_await peer_.write_permits.acquire();
    if (!admitted) co_return admitted;
    write_ = ++peer_.last_write;
    request asked = request_of(request_kind::begin_write);
    asked.text = terms_.note;
    auto answer = co_await peer_.ask_for_keys(asked, &is_open_at_owner_);
    if (!answer) co_return answer.error();
    work_.keys = std::move(answer->second);
    co_return {};
  }

  /// Batches that are lost from now on have their rail's fence behind this request.
  task<result<void>> renew_keys() {
    const std::size_t lost = work_.batches_lost();
    auto answer = co_await peer_.ask_for_keys(request_of(request_kind::check));
    if (!answer) co_return answer.error();
    if (lost > 0) note_rare_state(plan_.is_write() ? "WRITE sent again" : "READ sent again");
    work_.keys = std::move(answer->second);
    work_.retry(lost);
    co_return {};
  }

  task<result<void>> move_over_rails() {
    promise_base* const self = co_await this_promise{};
    striper& stripes = peer_.stripes;
    while (work_.bytes_done() < plan_.bytes) {
      const bool lacks_rail = work_.has_waiting() && !stripes.has_rail_for(work_);
      const bool has_lost = work_.batches_lost() > 0;
      result<void> going = may_go_on(self->adverb_stop_state());
      if (going && (lacks_rail || has_lost)) going = note_setback();
      if (!going) co_return going;
      if (has_lost || (work_.has_waiting() && work_.keys.rails_added != stripes.rails_added())) {
        going = co_await renew_keys();
        if (!going) co_return going;
        continue;
      }
      stripes.add(work_);
      work_.changed.reset();
      stop_boundary limit{*self, duration::zero()};
      if (lacks_rail) limit.stop_at(give_up_at_);
      static_cast<void>(co_await work_.changed.wait());
    }
    co_return {};
  }

  result<void> may_go_on(const stop_state& stop) const noexcept {
    if (peer_.closed) return *peer_.closed;
    if (work_.failure) return *work_.failure;
    if (stop.requested()) return error{errc::cancelled};
    return {};
  }

  /// Fails once no byte has been done for `give_up_after`, counted from a setback.
  result<void> note_setback() {
    if (std::exchange(done_at_setback_, work_.bytes_done()) != work_.bytes_done())
      give_up_at_ = deadline_after(peer_.settings.give_up_after);
    if (now() < give_up_at_) return {};
    return error{errc::disconnected}.with_cause(
        "no rail carried the transfer for {} ms",
        std::chrono::duration_cast<std::chrono::milliseconds>(peer_.settings.give_up_after)
            .count());
  }

  task<result<void>> copy_through(std::span<std::byte> mapping) {
    promise_base* const self = co_await this_promise{};
    while (work_.bytes_done() < plan_.bytes) {
      if (const result<void> going = may_go_on(self->adverb_stop_state()); !going) co_return going;
      copy_some(plan_.local.bytes().data(), mapping.data());
      if (work_.has_waiting()) co_await yield();
    }
    co_return {};
  }

  void copy_some(std::byte* local, std::byte* remote) noexcept {
    stretch& rest = work_.next();
    const std::uint64_t before = rest.bytes;
    const bool writes = plan_.is_write();
    plan_.take(rest, mapped_bytes_per_turn, UINT32_MAX,
               [=](std::uint64_t local_offset, std::uint64_t remote_offset, std::uint64_t length) {
                 std::memcpy(writes ? remote + remote_offset : local + local_offset,
                             writes ? local + local_offset : remote + remote_offset, length);
               });
    const std::uint64_t copied = before - rest.bytes;
    work_.on_taken();
    work_.on_done(copied);
    peer_.mapped_bytes += copied;
  }

  task<result<void>> confirm(bool is_whole) {
    const bool releases = is_whole && terms_.releases;
    bool was_sent = false;
    const result<reply> answer = co_await peer_.requests.call(
        request_of(releases ? request_kind::release : request_kind::finish), &was_sent);
    if (was_sent) is_open_at_owner_ = false;
    if (!answer) co_return answer.error();
    co_return {};
  }

  std::pair<counted_ptr<peer_state>, counted_ptr<checked_plan>> kept_;
  peer_state& peer_ = *kept_.first;
  const checked_plan& plan_ = *kept_.second;
  transfer_terms terms_;
  transfer_work work_{plan_};
  std::uint64_t write_ = 0;
  bool is_open_at_owner_ = false;
  std::optional<std::uint64_t> done_at_setback_;
  time_point give_up_at_;
};

task<result<void>> run_transfer(counted_ptr<peer_state> peer, opcode kind,
                                result<std::unique_ptr<running_transfer>> steps) {
  const activity doing{operation_of(kind), &peer->address};
  co_await describe_as{doing};
  if (!steps) co_return peer->with_context(steps.error(), operation_of(kind));
  result<void> outcome;
  try {
    const std::unique_ptr<running_transfer> own = std::move(*steps);
    outcome = co_await own->run();
  } catch (const std::bad_alloc&) {
    outcome = out_of_memory();
  }
  if (outcome) co_return {};
  co_return peer->with_context(outcome.error(), operation_of(kind));
}

}  // namespace

task<result<void>> start_transfer(const counted_ptr<peer_state>& peer,
                                  const result<counted_ptr<checked_plan>>& plan, opcode kind,
                                  const transfer_options& options) {
  result<transfer_terms> terms = plan ? transfer_terms::from(options, **plan) : plan.error();
  if (terms && !((*plan)->local.cpu_accessible() && (*plan)->remote.cpu_accessible) &&
      !peer->may_have_rdma()) {
    terms = error{errc::local_access}.with_cause(
        "the CPU can't touch the {} memory, and no rail is RDMA",
        (*plan)->remote.cpu_accessible ? "local" : "remote");
  }
  if (!terms) return run_transfer(peer, kind, terms.error());
  // Made at once, so that it hears of a region that goes before the task starts.
  return run_transfer(peer, kind,
                      std::make_unique<running_transfer>(peer, *plan, std::move(*terms)));
}

}  // namespace adverb::detail::transfers
