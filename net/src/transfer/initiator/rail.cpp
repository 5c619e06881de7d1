#include "rail.hpp"

#include <adverb/net/channel_control.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>

namespace adverb::detail::transfers {
namespace {

constexpr std::uint64_t least_window_bytes = 64U << 10U;
constexpr std::uint64_t most_window_bytes = 32U << 20U;
/// How long a batch may queue beyond the round trips, which also covers a late wake-up.
constexpr std::chrono::milliseconds queueing_time{4};
/// So that the rest of the window keeps the link busy while one batch is replaced.
constexpr std::uint32_t batches_per_window = 4;
/// Checks are counted, not time, so a pause of this reactor is not taken for a stall of the rail.
constexpr int checks_per_stall = 32;
/// A transfer that is to end waits less, since failing the rail costs the others only time.
constexpr int checks_before_a_stop = checks_per_stall / 8;

}  // namespace

rail::rail(rail_connections connections, const surroundings& around)
    : ends_(std::move(connections)), around_(around), batches_(queue_.room()) {}

bool rail::can_carry(const transfer_work& work) const noexcept {
  // A later rail may lead to another run of the engine, which uses the same ids.
  if (number > work.keys.rails_added) return false;
  const rail_key* const listed = work.keys.find(id());
  return listed != nullptr && listed->key &&
         (work.plan.local.cpu_accessible() || way_ == adverb::transport::rdma);
}

void rail::take_batch(transfer_work& work, time_point time) noexcept {
  const checked_plan& plan = work.plan;
  const queue_pair_limits& limits = connection().limits();
  const std::uint32_t remote_key = *work.keys.find(id())->key;
  const std::uint64_t local = plan.local.address();
  const std::uint64_t remote = work.keys.address;
  const std::uint64_t most_bytes =
      std::min<std::uint64_t>(window_bytes_ / batches_per_window, limits.max_message_bytes);
  const std::uint32_t most_requests =
      std::min(queue_.room() - (plan.is_write() ? 1 : 0),
               std::max(limits.send_depth / batches_per_window, 1U));

  stretch& rest = work.next();
  stretch taken = rest;
  one_sided_batches::writer out =
      queue_.begin(plan.kind, {queue_.local_key(plan.local), remote_key});
  const std::uint32_t requests = plan.take(
      rest, most_bytes, most_requests,
      [&](std::uint64_t local_offset, std::uint64_t remote_offset, std::uint64_t length) {
        out.add(local + local_offset, remote + remote_offset, static_cast<std::uint32_t>(length));
      });
  taken.bytes -= rest.bytes;
  queue_.commit(out, taken.bytes);
  if (plan.is_write()) {
    // On iWARP a WRITE completes before it arrives, and on RoCE before it has crossed the target's
    // PCIe bus. A note comes by another queue pair, so only a READ can show that the data is there.
    out = queue_.begin(opcode::read, {queue_.local_key(around_.scratch), remote_key});
    out.add(around_.scratch.address(),
            remote + plan.extents[taken.extent].remote_offset + taken.skipped, 1);
    queue_.commit(out, 1);
  }
  queue_.end_batch();
  work.on_taken();

  bytes_in_flight_ += taken.bytes;
  batches_[(oldest_ + batch_count_++) % batches_.size()] = {&work, taken, requests, time,
                                                            bytes_in_flight_};
}

void rail::post() noexcept {
  if (batch_count_ == 0) return;
  if (!watchdog_.running()) watchdog_.start(deadline_after(around_.stall_limit / checks_per_stall));
  queue_.post();
}

rail::batch rail::pop_batch() noexcept {
  const batch oldest = batches_[oldest_];
  oldest_ = (oldest_ + 1) % batches_.size();
  --batch_count_;
  bytes_in_flight_ -= oldest.bytes.bytes;
  return oldest;
}

void rail::on_batch_done() noexcept {
  const batch done = pop_batch();
  around_.counters.bytes += done.bytes.bytes;
  around_.counters.requests += done.requests;
  resize_window(done);
  done.work->on_done(done.bytes.bytes);
  around_.on_room();
}

void rail::resize_window(const batch& done) noexcept {
  const duration wanted = (2 * ends_.round_trip) + queueing_time;
  const duration took = std::max(now() - done.posted_at, duration{1});
  const double fitting = static_cast<double>(done.bytes_in_flight) *
                         static_cast<double>(wanted.count()) / static_cast<double>(took.count());
  const auto bytes = static_cast<std::uint64_t>(
      std::clamp(fitting, double{least_window_bytes}, double{most_window_bytes}));
  // A batch that was quick says nothing against a window that was not full. One that was slow may
  // have met a passing delay, and a shaper's burst is no measure of its rate.
  if (took > wanted) {
    window_bytes_ =
        std::clamp(bytes, std::max(window_bytes_ / 2, least_window_bytes), window_bytes_);
  } else {
    window_bytes_ = std::clamp(bytes, window_bytes_, window_bytes_ + done.bytes.bytes);
  }
}

void rail::check_progress() noexcept {
  const bool moved = std::exchange(progress_seen_, queue_.progress()) != queue_.progress();
  idle_checks_ = moved || batch_count_ == 0 ? 0 : idle_checks_ + 1;
  if (batch_count_ == 0) return;
  const duration interval = around_.stall_limit / checks_per_stall;
  const duration idle = idle_checks_ * interval;
  const bool delays_a_stop =
      idle_checks_ >= checks_before_a_stop && idle > 2 * ends_.round_trip && has_failed_work();
  if (idle_checks_ < checks_per_stall && !delays_a_stop)
    return watchdog_.start(deadline_after(interval));
  note_rare_state("rail stalled");
  fail(error{errc::timed_out}.with_cause(
      "the rail moved nothing for {} ms",
      std::chrono::duration_cast<std::chrono::milliseconds>(idle).count()));
}

bool rail::has_failed_work() const noexcept {
  for (std::size_t i = 0; i < batch_count_; ++i) {
    if (batches_[(oldest_ + i) % batches_.size()].work->failure) return true;
  }
  return false;
}

void rail::fail(const error& reason) noexcept {
  end_without_blocking(connection(), reason);
  if (link()) channel_control{*link()}.fail(reason);
}

bool rail::give_back_batches() noexcept {
  bool had_write = false;
  while (batch_count_ > 0) {
    const batch lost = pop_batch();
    had_write = had_write || lost.work->plan.is_write();
    lost.work->on_lost(lost.bytes);
  }
  return had_write;
}

}  // namespace adverb::detail::transfers
