#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/detail/pending_requests.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>

#include "completion/completion_queue.hpp"
#include "connection_status.hpp"
#include "posted_requests.hpp"
#include "scratch_cells.hpp"

namespace adverb::detail {

/// A QP's send queue or receive queue. It adds work requests to the pending list, posts them as one
/// chain when the doorbell is rung, and completes them as their CQEs arrive.
template <class Entry>
class work_queue final : completion_sink, memory_user {
 public:
  work_queue(pending_requests<Entry>& pending, connection_status& status,
             const request_rules& rules) noexcept
      : pending_(pending), status_(status), rules_(rules) {}

  void open(completion_queue& completions, std::uint32_t depth);
  /// Called when the connection's phase changes. From now on requests are posted to `native`. While
  /// `native` is null, nothing is posted.
  void set_native(ibv_qp* native) noexcept;

  /// See `queue_pair_base::submit`. Pass false for `may_stall` if the protocol's credits guarantee
  /// that a SEND can't stall on RNR.
  bool submit(std::span<Entry> chain, post_error why_not, bool may_stall = true) noexcept;
  /// Rings the doorbell: posts all pending requests that fit in the device's queue, with one
  /// `ibv_post_send` or `ibv_post_recv`. At least one request must be pending.
  void post() noexcept;
  /// Like `post`, but may be called at any time. It replaces the deferred doorbell.
  void post_now() noexcept {
    if (pending_.size() == 0) return;
    pending_.cancel_doorbell();
    post();
  }

  /// Posts a chain of `count` work requests that the caller has built, and for which it has checked
  /// that the queue has space. The caller must then call `track` once for each distinct `wr_id` in
  /// the chain, in order, with an entry that represents the requests with that `wr_id`.
  void post_untracked(decltype(Entry::native)& first, std::uint32_t count) noexcept;
  void track(Entry& stand_in) noexcept;

  /// Cancels a chain. If none of it has been posted, fails it with `cancelled` and returns true.
  /// Otherwise marks it as `stopping` and returns false.
  bool withdraw_or_mark(std::span<Entry> chain) noexcept;
  [[nodiscard]] bool any_stopping() const noexcept;
  /// The length of the oldest posted request, or 0 if there is none.
  [[nodiscard]] std::uint32_t oldest_length() const noexcept {
    return posted_.oldest() != nullptr ? posted_.oldest()->length() : 0;
  }
  /// While cancelled requests are still posted: the time of the latest CQE or, if none has arrived
  /// since, the time of the first cancellation.
  [[nodiscard]] time_point last_progress() const noexcept { return last_progress_; }

  /// Whether the device may still be working on a request. A device stops at the first request that
  /// fails.
  [[nodiscard]] bool is_busy() const noexcept { return posted_.size() > 0 && !halted_; }
  /// Stops the delivery of CQEs to this queue.
  void detach() noexcept { route_.reset(); }
  /// Fails all posted and pending requests. The device must no longer access their memory.
  void fail_all() noexcept;

  void add_counters_to(connection_counters& total) const noexcept;
  [[nodiscard]] scratch_cells& scratch() noexcept { return scratch_; }

  /// Called when the connection begins to end, while the `ibv_qp` still exists. Posting has already
  /// stopped by then.
  std::optional<callback<>> on_ending;

 private:
  std::size_t on_completions(std::span<const ibv_wc> cqes) noexcept override;
  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;

  [[nodiscard]] post_error check_connection(std::span<const Entry> chain) const noexcept;
  void post_all() noexcept;
  [[gnu::noinline]] void post_with_care() noexcept;
  /// The number of pending requests before the first one that needs scratch memory.
  [[nodiscard]] std::uint32_t count_before_scratch() const noexcept;
  void on_scratch_settled() noexcept;
  /// Assigns scratch memory to the first `count` pending requests, and chooses which of them are
  /// signalled. Returns the last of them.
  Entry& prepare_chain(std::uint32_t count) noexcept;
  void hand_over(Entry& first, Entry& last, std::uint32_t count) noexcept;
  void ring_doorbell(decltype(Entry::native)& first, std::uint32_t count) noexcept;
  [[gnu::cold, gnu::noinline]] void on_refused_post(int status) noexcept;
  /// Like `on_completions`, these three return the number of CQEs that they did not consume.
  [[gnu::noinline]] std::size_t wake_several(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::noinline]] std::size_t call_back_oldest(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::noinline]] std::size_t take_any(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::cold, gnu::noinline]] void take_failure(const ibv_wc& cqe) noexcept;
  [[gnu::noinline]] void follow_up() noexcept;

  pending_requests<Entry>& pending_;
  posted_requests<Entry> posted_;
  ibv_qp* native_ = nullptr;
  /// `post` takes its fast path while the number of posted and pending requests is at most this.
  /// Setting it to 0 sends the next doorbell through `post_with_care`, which recomputes it.
  std::uint32_t plain_limit_ = 0;
  /// While `pending_.bytes` is below this, the pending requests can't include a large one.
  std::uint64_t plain_bytes_limit_ = 0;
  /// Each CQE must be followed by `follow_up`, because requests are waiting for space, were
  /// cancelled after posting, or completed out of order.
  bool needs_follow_up_ = false;
  std::uint64_t operations_ = 0;
  std::uint64_t doorbells_ = 0;

  connection_status& status_;
  const request_rules& rules_;
  std::uint32_t depth_ = 0;
  std::uint32_t signal_interval_ = 0;
  bool scratch_pending_ = false;
  bool halted_ = false;
  /// If set, `plain_limit_` stays 0, so that the fast path needs no `sigpipe_guard`.
  bool raises_sigpipe_ = false;
  std::optional<completion_queue::route> route_;
  std::optional<std::uint64_t> last_stopping_id_;
  time_point last_progress_;
  scratch_cells scratch_{callback<>::to<&work_queue::on_scratch_settled>(this)};
};

extern template class work_queue<send_entry>;
extern template class work_queue<receive_entry>;

using send_queue = work_queue<send_entry>;
using receive_queue = work_queue<receive_entry>;

}  // namespace adverb::detail
