#include "transfer_pacer.hpp"

#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

namespace adverb::detail {
namespace {

constexpr std::uint64_t pieces_per_window = 8;

/// Whether later things wait for it. A long list takes turns with them, as on a queue pair.
bool is_ordered(const transfer_job& job) noexcept {
  constexpr std::uint64_t longest_ordered_list = 32U << 20U;
  return job.shape != transfer_job::form::list || job.bytes <= longest_ordered_list;
}

}  // namespace

transfer_pacer::transfer_pacer(const protocol_port& port, transfer_gate& gate,
                               const queue_pair_limits& limits, const queue_pair_options& options,
                               callback<> on_done, callback<const error&> abort_channel) noexcept
    : port_(port),
      gate_(gate),
      largest_piece_(std::min(options.bulk_piece_bytes, limits.max_message_bytes)),
      most_pieces_(std::clamp(limits.send_depth / 2, 1U, 64U)),
      grace_period_(options.grace_period),
      on_done_(on_done),
      abort_channel_(abort_channel) {
  gate_.window = estimator_.window();
}

// Queueing

void transfer_pacer::start(transfer_job& job) noexcept {
  job.queue = &job.own_queue;
  if (job.shape != transfer_job::form::list)
    job.queue = by_key_ ? &by_remote_key_[job.remote_key] : &in_order_;
  job.queue->jobs.push_back(job);
  if (!job.queue->linked()) line_up(*job.queue);
  if (is_ordered(job)) {
    const bool has_one_key = job.shape != transfer_job::form::list;
    transfers_.add(job.as_any, has_one_key ? std::optional{job.remote_key} : std::nullopt);
    if (job.kind != opcode::read) writes_.add(job.as_write, std::nullopt);
  }
  gate_.window = 0;
  note_new_use();
  review();
}

void transfer_pacer::line_up(job_queue& queue) noexcept {
  queue.unlink();
  const transfer_job& first = queue.jobs.front();
  if (first.shape == transfer_job::form::whole) return small_turns_.push_back(queue);
  // Its caller is waiting to leave.
  if (first.stopping) return bulk_turns_.push_front(queue);
  bulk_turns_.push_back(queue);
}

void transfer_pacer::dequeue(transfer_job& job) noexcept {
  if (job.queue == nullptr) return;
  job_queue& queue = *std::exchange(job.queue, nullptr);
  job.unlink();
  if (!queue.jobs.empty()) return line_up(queue);
  queue.unlink();
  if (&queue != &in_order_ && &queue != &job.own_queue) by_remote_key_.erase(job.remote_key);
}

template <class Visit>
void transfer_pacer::for_each_waiting(Visit visit) {
  for (intrusive_list<job_queue>* turns : {&small_turns_, &bulk_turns_}) {
    for (job_queue& queue : *turns) {
      for (const transfer_job& job : queue.jobs) visit(job);
    }
  }
}

std::uint64_t transfer_pacer::backlog() noexcept {
  std::uint64_t sum = 0;
  for_each_waiting([&sum](const transfer_job& job) { sum += job.cursor.remaining(); });
  return sum;
}

// Posting

void transfer_pacer::pump() noexcept {
  if (ended_) return fail_waiting();
  const std::uint64_t window = estimator_.window();
  for (;;) {
    if (!small_turns_.empty() && gate_.started - gate_.finished < window) {
      post_whole(small_turns_.front().jobs.front());
    } else if (!bulk_turns_.empty() && started_ - finished_ < window &&
               piece_count_ < most_pieces_) {
      post_piece(bulk_turns_.front().jobs.front());
    } else {
      break;
    }
  }
  gate_.window = small_turns_.empty() && bulk_turns_.empty() ? window : 0;
  on_done_();
  port_.ring_doorbells();
}

void transfer_pacer::post_whole(transfer_job& job) noexcept {
  dequeue(job);
  gate_.start(job.bytes);
  begin_probe(&job);
  job.on_event();
}

void transfer_pacer::on_whole_done(transfer_job& job) noexcept {
  gate_.finish(job.bytes);
  end_probe(&job);
  review();
}

void transfer_pacer::post_piece(transfer_job& job) noexcept {
  std::unique_ptr<piece> next;
  try {
    next = std::make_unique<piece>(callback<>::to<&transfer_pacer::on_piece_done>(this), job);
  } catch (const std::bad_alloc&) {
    fail(job, port_.with_context(out_of_memory(), port_.describe(job.kind).kind),
         job.cursor.position());
    return finish_if_done(job);
  }
  const transfer part =
      job.cursor.take(std::min(estimator_.window() / pieces_per_window, largest_piece_));
  if (!port_.post_one_sided(next->request, job.kind, part, job.flags)) {
    fail(job, port_.failure_of(next->request), next->position);
    return finish_if_done(job);
  }
  // Later pieces come after the first, and so after all that it waits for.
  if (has(job.flags, send_flags::fence)) job.flags = send_flags::none;
  next->bytes = part.local.size();
  started_ += transfer_gate::weight_of(next->bytes);
  ++piece_count_;
  ++job.pieces_in_flight;
  begin_probe(next.get());
  pieces_.push_back(*next.release());
  job.cursor.has_more() ? line_up(*job.queue) : dequeue(job);
}

void transfer_pacer::on_piece_done() noexcept {
  const std::unique_ptr<piece> done{&pieces_.pop_front()};
  finished_ += transfer_gate::weight_of(done->bytes);
  --piece_count_;
  --done->job.pieces_in_flight;
  end_probe(done.get());
  if (done->request.failed()) {
    fail(done->job, port_.failure_of(done->request), done->position);
  } else {
    gate_.bytes_moved += done->bytes;
    review();
  }
  finish_if_done(done->job);
}

void transfer_pacer::begin_probe(const void* subject) noexcept {
  if (estimator_.is_probing()) return;
  probe_ = subject;
  estimator_.begin_probe(finished_ + gate_.finished);
}

void transfer_pacer::end_probe(const void* subject) noexcept {
  if (subject != probe_) return;
  probe_ = nullptr;
  estimator_.end_probe(finished_ + gate_.finished, gate_.window == 0);
}

// Ending

void transfer_pacer::fail(transfer_job& job, error why,
                          const transfer_progress& position) noexcept {
  if (job.stopping && (why == errc::disconnected || why == errc::closed)) {
    why = why.with_code(errc::effect_unknown);
  }
  job.cursor.fail(why, position);
  dequeue(job);
}

void transfer_pacer::finish_if_done(transfer_job& job) noexcept {
  if (job.queue != nullptr || job.pieces_in_flight > 0) return;
  if (job.stopping && --stopping_ == 0) grace_.cancel();
  job.as_write.unlink();
  job.as_any.unlink();
  if (!ended_) review();
  job.on_event();
}

void transfer_pacer::stop(transfer_job& job) noexcept {
  if (job.stopping) return;
  const bool has_begun = job.cursor.remaining() < job.bytes;
  if (job.queue != nullptr && (!has_begun || job.shape == transfer_job::form::list)) {
    fail(job, port_.with_context(errc::cancelled, port_.describe(job.kind).kind),
         job.cursor.position());
  }
  job.stopping = true;
  if (job.queue != nullptr) {
    note_rare_state("stopped transfer goes on");
    line_up(*job.queue);
  }
  if (stopping_++ == 0) {
    last_done_ = now();
    grace_.start();
  }
  finish_if_done(job);
}

std::uint64_t transfer_pacer::read_progress() noexcept {
  const std::uint64_t done = finished_ + gate_.finished;
  if (std::exchange(done_when_looked_, done) != done) last_done_ = now();
  // Bytes from the peer show that a piece is on its way, but they can't excuse it for ever.
  const link_progress link = port_.progress();
  if (link.awaits_peer && (now() - last_done_) / periods_of_any_traffic < grace_period_) {
    bytes_heard_ = link.bytes_heard;
  }
  return done + bytes_heard_;
}

void transfer_pacer::on_grace_over() noexcept {
  note_rare_state("grace period over for a transfer");
  port_.end_soon(error{errc::disconnected}.with_cause(
      "the connection was ended because a stopped operation made no progress for {} ms",
      std::chrono::duration_cast<std::chrono::milliseconds>(grace_period_).count()));
}

void transfer_pacer::list_regions(region_visitor visit) {
  for_each_waiting([visit](const transfer_job& job) { job.cursor.list_regions(visit); });
}

void transfer_pacer::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a transfer");
  abort_channel_(region_destroyed_error());
  fail_waiting();
}

void transfer_pacer::on_ended() noexcept {
  ended_ = true;
  pump_.cancel();
  fail_waiting();
}

void transfer_pacer::fail_waiting() noexcept {
  end_uses();
  while (!small_turns_.empty() || !bulk_turns_.empty()) {
    transfer_job& job = (small_turns_.empty() ? bulk_turns_ : small_turns_).front().jobs.front();
    fail(job, port_.loss(job.kind), job.cursor.position());
    finish_if_done(job);
  }
}

}  // namespace adverb::detail
