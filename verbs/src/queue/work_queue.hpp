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

/// A send queue or a receive queue. It takes requests into the pending list, posts them as one
/// chain when the doorbell rings, and ends them as their CQEs come.
template <class Entry>
class work_queue final : completion_sink, memory_user {
 public:
  work_queue(pending_requests<Entry>& pending, connection_status& status,
             const request_rules& rules) noexcept
      : pending_(pending), status_(status), rules_(rules) {}

  void open(completion_queue& completions, std::uint32_t depth);
  /// Follows the connection's phase. It posts to `native` from now on, or nothing while that is
  /// null.
  void set_native(ibv_qp* native) noexcept;

  /// As `queue_pair_base::submit`. A protocol's credits can rule out that a SEND stalls on RNR.
  bool submit(std::span<Entry> chain, post_error why_not, bool may_stall = true) noexcept;
  /// The doorbell: hands the device, in one call, every pending request that has room. There must
  /// be one.
  void post() noexcept;
  /// The same at any time, ahead of the doorbell.
  void post_now() noexcept {
    if (pending_.size() == 0) return;
    pending_.cancel_doorbell();
    post();
  }

  /// Hands the device a chain of `count` that the caller has laid out and found room for. `track`
  /// must follow for each `wr_id` in it, in order, with an entry that stands for those requests.
  void post_untracked(decltype(Entry::native)& first, std::uint32_t count) noexcept;
  void track(Entry& stand_in) noexcept;

  /// Fails a chain as cancelled if the device has none of it. Otherwise marks it as stopping, and
  /// returns false.
  bool withdraw_or_mark(std::span<Entry> chain) noexcept;
  [[nodiscard]] bool any_stopping() const noexcept;
  /// Of the oldest request that the device has, or 0.
  [[nodiscard]] std::uint32_t oldest_length() const noexcept {
    return posted_.oldest() != nullptr ? posted_.oldest()->length() : 0;
  }
  /// When a CQE last came while any request was stopping, or when the first of them began to.
  [[nodiscard]] time_point last_progress() const noexcept { return last_progress_; }

  /// Whether the device may still be working on a request. It stops at the first that fails.
  [[nodiscard]] bool is_busy() const noexcept { return posted_.size() > 0 && !halted_; }
  /// No CQE reaches it any more.
  void detach() noexcept { route_.reset(); }
  /// The device must have let go of the requests.
  void fail_all() noexcept;

  void add_counters_to(connection_counters& total) const noexcept;
  [[nodiscard]] scratch_cells& scratch() noexcept { return scratch_; }

  /// Is called when the connection begins to end, while the native queue pair still exists. Nothing
  /// more is posted by then.
  std::optional<callback<>> on_ending;

 private:
  std::size_t on_completions(std::span<const ibv_wc> cqes) noexcept override;
  void list_regions(region_visitor visit) override;
  void on_region_destroyed() noexcept override;

  [[nodiscard]] post_error check_connection(std::span<const Entry> chain) const noexcept;
  void post_all() noexcept;
  [[gnu::noinline]] void post_with_care() noexcept;
  /// How many of the pending requests can go without the scratch cells.
  [[nodiscard]] std::uint32_t count_before_scratch() const noexcept;
  void on_scratch_settled() noexcept;
  /// Readies the first `count` pending requests, and gives the last of them.
  Entry& prepare_chain(std::uint32_t count) noexcept;
  void hand_over(Entry& first, Entry& last, std::uint32_t count) noexcept;
  void ring_doorbell(decltype(Entry::native)& first, std::uint32_t count) noexcept;
  [[gnu::cold, gnu::noinline]] void on_refused_post(int status) noexcept;
  /// These two return as `on_completions` does.
  [[gnu::noinline]] std::size_t wake_several(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::noinline]] std::size_t call_back_oldest(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::noinline]] std::size_t take_any(std::span<const ibv_wc> cqes) noexcept;
  [[gnu::cold, gnu::noinline]] void take_failure(const ibv_wc& cqe) noexcept;
  [[gnu::noinline]] void follow_up() noexcept;

  pending_requests<Entry>& pending_;
  posted_requests<Entry> posted_;
  ibv_qp* native_ = nullptr;
  /// While the posted and the pending requests are no more than this, all can be posted as they
  /// are.
  /// 0 sends the next doorbell through `post_with_care`, which sets it again.
  std::uint32_t plain_limit_ = 0;
  /// While `pending_.bytes` is below this, the pending requests can't include a large one.
  std::uint64_t plain_bytes_limit_ = 0;
  /// Each CQE needs `follow_up`: requests wait for room, are stopping, or came out of order.
  bool needs_follow_up_ = false;
  std::uint64_t operations_ = 0;
  std::uint64_t doorbells_ = 0;

  connection_status& status_;
  const request_rules& rules_;
  std::uint32_t depth_ = 0;
  std::uint32_t signal_interval_ = 0;
  bool scratch_pending_ = false;
  bool halted_ = false;
  /// Keeps `plain_limit_` at 0, so that the plain path needs no `sigpipe_guard`.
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
