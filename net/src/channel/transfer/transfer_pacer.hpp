#pragma once

#include <adverb/net/detail/one_sided_operation.hpp>
#include <adverb/runtime/detail/frame_pool.hpp>
#include <adverb/runtime/detail/scheduler.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/internal/protocol_port.hpp>

#include <cstdint>
#include <unordered_map>

#include "channel/link/grace_timer.hpp"
#include "channel/link/window_estimator.hpp"
#include "transfer_barrier.hpp"
#include "transfer_job.hpp"

namespace adverb::detail {

/// Feeds a channel's one-sided operations to its queue pair. A send queue is first in, first out,
/// so whatever is posted holds up the heartbeats and messages behind it. Here large operations are
/// cut into pieces, and only a window's worth is posted at a time. Small operations have a window
/// of their own, so neither kind starves the other.
class transfer_pacer final : memory_user, progress_source {
 public:
  /// `on_done` is called when the barriers may have moved. `abort_channel` must end the
  /// connection at once.
  transfer_pacer(const protocol_port& port, transfer_gate& gate, const queue_pair_limits& limits,
                 const queue_pair_options& options, callback<> on_done,
                 callback<const error&> abort_channel) noexcept;

  /// From now on, operations keep their order only if they have the same remote key.
  void order_by_key() noexcept { by_key_ = true; }
  /// Messages wait for the first, and releases and the close for the second.
  [[nodiscard]] transfer_barrier& writes() noexcept { return writes_; }
  [[nodiscard]] transfer_barrier& transfers() noexcept { return transfers_; }
  [[nodiscard]] const protocol_port& port() const noexcept { return port_; }
  /// Of the jobs, what is still to be posted.
  [[nodiscard]] std::uint64_t backlog() noexcept;

  /// Allocates what `start` needs for a job with one remote key, which must follow at once.
  void prepare_for(std::uint32_t remote_key) {
    if (by_key_) by_remote_key_.try_emplace(remote_key);
  }
  /// Never calls the job back before it returns.
  void start(transfer_job& job) noexcept;
  /// For a job that has not been called back. A whole job then is, with a failure in its cursor.
  void stop(transfer_job& job) noexcept;
  /// The queue pair is done with a whole job.
  void on_whole_done(transfer_job& job) noexcept;
  /// Looks for more to post, at the end of the turn.
  void review() noexcept { pump_.request(); }
  void on_ended() noexcept;

 private:
  struct piece : pooled_frame, detail::list_node {
    piece(callback<> on_end, transfer_job& its_job) noexcept
        : request(on_end), job(its_job), position(job.cursor.position()) {}

    standing_request<send_entry> request;
    transfer_job& job;
    transfer_progress position;
    std::uint64_t bytes = 0;
  };

  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;
  std::uint64_t read_progress() noexcept override;

  template <class Visit>
  void for_each_waiting(Visit visit);
  void line_up(job_queue& queue) noexcept;
  void dequeue(transfer_job& job) noexcept;
  void pump() noexcept;
  void post_whole(transfer_job& job) noexcept;
  void post_piece(transfer_job& job) noexcept;
  void on_piece_done() noexcept;
  void fail(transfer_job& job, error why, const transfer_progress& position) noexcept;
  void finish_if_done(transfer_job& job) noexcept;
  void fail_waiting() noexcept;
  void begin_probe(const void* subject) noexcept;
  void end_probe(const void* subject) noexcept;
  void on_grace_over() noexcept;

  const protocol_port& port_;
  transfer_gate& gate_;
  std::uint64_t largest_piece_;
  std::uint32_t most_pieces_;
  duration grace_period_;
  callback<> on_done_;
  callback<const error&> abort_channel_;
  bool by_key_ = false;
  bool ended_ = false;

  job_queue in_order_;
  std::unordered_map<std::uint32_t, job_queue> by_remote_key_;
  /// The queues whose first job is whole, and the others.
  intrusive_list<job_queue> small_turns_;
  intrusive_list<job_queue> bulk_turns_;
  transfer_barrier writes_;
  transfer_barrier transfers_;

  intrusive_list<piece> pieces_;  ///< Those that are posted, oldest first. They are owned here.
  std::uint32_t piece_count_ = 0;
  /// The weights of the pieces that were posted, and of those that are done.
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  window_estimator estimator_;
  const void* probe_ = nullptr;

  std::uint32_t stopping_ = 0;
  /// As of the last look during a stop: the weight that was done, when that last changed, and the
  /// bytes that were heard.
  std::uint64_t done_when_looked_ = 0;
  time_point last_done_;
  std::uint64_t bytes_heard_ = 0;
  grace_timer grace_{*this, grace_period_, callback<>::to<&transfer_pacer::on_grace_over>(this)};
  deferred pump_{callback<>::to<&transfer_pacer::pump>(this)};
};

}  // namespace adverb::detail
