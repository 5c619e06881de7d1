#include "work_queue.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/sigpipe_guard.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace adverb::detail {
namespace {

/// A work request of at least this size is signalled. So is the request before it, whose completion
/// would otherwise have to wait for the large one.
constexpr std::uint32_t large_request_bytes = 64U << 10U;
/// One CQE completes at most this many bytes of smaller requests, so that a long chain shows
/// progress.
constexpr std::uint32_t most_covered_bytes = 256U << 10U;

int post_chain(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) noexcept {
  return ibv_post_send(pair, first, refused);
}

int post_chain(ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused) noexcept {
  return ibv_post_recv(pair, first, refused);
}

bool comes_after(std::uint64_t id, std::uint64_t other) noexcept {
  return static_cast<std::int64_t>(id - other) > 0;
}

}  // namespace

template <class Entry>
void work_queue<Entry>::open(completion_queue& completions, std::uint32_t depth) {
  pending_.set_first_id(route_.emplace(completions, static_cast<completion_sink&>(*this)).tag());
  depth_ = depth;
  raises_sigpipe_ =
      Entry::is_send && driver::of(status_.info().local_device).posting_raises_sigpipe;
  // With a CQE for each half of a full send queue, the queue can be refilled before it is empty.
  signal_interval_ = Entry::is_send ? (depth + 1) / 2 : depth;
}

template <class Entry>
void work_queue<Entry>::set_native(ibv_qp* native) noexcept {
  native_ = native;
  plain_limit_ = 0;
  pending_.close_gate();
  if (on_ending && status_.is_ending()) (*std::exchange(on_ending, std::nullopt))();
  if (native_ == nullptr) return pending_.cancel_doorbell();
  if (pending_.size() > 0) pending_.request_doorbell(scheduler::current());
}

// Submitting

template <class Entry>
post_error work_queue<Entry>::check_connection(std::span<const Entry> chain) const noexcept {
  if (rules_.limits.receive_depth == 0 && !Entry::is_send) return post_error::receives_are_shared;
  if (status_.is_ending()) return post_error::connection_ending;
  if (!Entry::is_send) return post_error::none;
  // Sends are accepted while the connection is still being established, because a message that
  // needs a reply can already arrive then.
  if (status_.phase() == connection_phase::unconnected) return post_error::not_established;
  if (!status_.info().peer_serves_reads && std::ranges::any_of(chain, is_fetch, &Entry::kind)) {
    return post_error::peer_serves_no_reads;
  }
  return post_error::none;
}

template <class Entry>
bool work_queue<Entry>::submit(std::span<Entry> chain, post_error why_not,
                               bool may_stall) noexcept {
  if (why_not == post_error::none) why_not = check_connection(chain);
  if (why_not != post_error::none) [[unlikely]] {
    if (why_not != post_error::stopped) status_.count_error();
    chain.front().state.stage = entry_stage::failed;
    chain.front().state.not_posted = why_not;
    return false;
  }
  scheduler& here = scheduler::current();
  for (Entry& entry : chain) {
    entry.state.stage = entry_stage::in_flight;
    if (entry.state.uses_scratch) {
      scratch_pending_ = true;
      plain_limit_ = 0;
    }
    if (may_stall && needs_receive(entry.kind())) pending_.signal_last();
    pending_.push(entry, is_fetch(entry.kind()), entry.length(), here);
  }
  note_new_use();
  if (status_.info().peer_serves_reads) pending_.open_gate();
  return true;
}

// Posting

template <class Entry>
void work_queue<Entry>::post() noexcept {
  if (posted_.size() + pending_.size() > plain_limit_ ||
      (Entry::is_send && pending_.bytes >= plain_bytes_limit_)) [[unlikely]] {
    return post_with_care();
  }
  post_all();
}

template <class Entry>
[[gnu::always_inline]] inline void work_queue<Entry>::post_all() noexcept {
  pending_requests<Entry>& pending = pending_;
  const std::uint32_t count = pending.size();
  Entry& first = pending.first();
  Entry& last = pending.last();
  pending.clear();
  hand_over(first, last, count);
}

template <class Entry>
void work_queue<Entry>::post_with_care() noexcept {
  if (native_ == nullptr) return;
  const bool lacks_scratch = scratch_pending_ && !scratch_.ready();
  const std::uint32_t count =
      std::min(lacks_scratch ? count_before_scratch() : pending_.size(), depth_ - posted_.size());
  const bool whole = count == pending_.size();
  const bool uses_scratch = std::exchange(scratch_pending_, scratch_pending_ && !whole);
  if (!scratch_pending_ && !raises_sigpipe_) plain_limit_ = signal_interval_;
  const bool may_be_large = Entry::is_send && pending_.bytes >= plain_bytes_limit_;
  plain_bytes_limit_ = whole ? pending_.bytes + large_request_bytes : 0;
  if (!whole) {
    note_rare_state("requests wait for room");
    needs_follow_up_ = true;
  }
  if (count == 0) return;
  const sigpipe_guard guard{raises_sigpipe_};
  if (whole && count <= signal_interval_ && !uses_scratch && !may_be_large) return post_all();

  Entry& first = pending_.first();
  Entry& last = prepare_chain(count);
  pending_.drop_first(count, last);
  hand_over(first, last, count);
}

template <class Entry>
std::uint32_t work_queue<Entry>::count_before_scratch() const noexcept {
  std::uint32_t count = 0;
  for (const Entry* each = &pending_.first(); !each->state.uses_scratch; each = each->next()) {
    if (++count == pending_.size()) break;
  }
  return count;
}

template <class Entry>
void work_queue<Entry>::on_scratch_settled() noexcept {
  if (pending_.size() == 0) return;
  Entry* next = &pending_.first();
  for (std::uint32_t left = scratch_.ready() ? 0 : pending_.size(); left > 0; --left) {
    Entry& entry = *std::exchange(next, next->next());
    if (!entry.state.uses_scratch) continue;
    pending_.withdraw(entry);
    entry.state.not_posted = post_error::no_scratch;
    entry.finish(entry_stage::failed);
  }
  if (pending_.size() > 0 && native_ != nullptr) pending_.request_doorbell(scheduler::current());
}

template <class Entry>
Entry& work_queue<Entry>::prepare_chain(std::uint32_t count) noexcept {
  Entry* entry = &pending_.first();
  std::uint32_t length = entry->length();
  std::uint32_t covered = 0;
  std::uint64_t covered_bytes = 0;
  for (;; entry = entry->next()) {
    if (entry->state.uses_scratch) scratch_.assign_next(*entry->native.sg_list);
    if (--count == 0) return *entry;
    const std::uint32_t next_length = entry->next()->length();
    covered_bytes += length;
    if (entry->is_signalled() || ++covered == signal_interval_ ||
        std::max(length, next_length) >= large_request_bytes ||
        covered_bytes + next_length > most_covered_bytes) {
      entry->set_signalled();
      covered_bytes = covered = 0;
    }
    length = next_length;
  }
}

template <class Entry>
[[gnu::always_inline]] inline void work_queue<Entry>::hand_over(Entry& first, Entry& last,
                                                                std::uint32_t count) noexcept {
  // Hardware frees send queue slots only when the CQE of that request or a later one is polled.
  last.set_signalled();
  posted_.add(first, last, count);
  ring_doorbell(first.native, count);
}

template <class Entry>
void work_queue<Entry>::post_untracked(decltype(Entry::native)& first,
                                       std::uint32_t count) noexcept {
  const sigpipe_guard guard{raises_sigpipe_};
  ring_doorbell(first, count);
}

template <class Entry>
void work_queue<Entry>::track(Entry& stand_in) noexcept {
  posted_.add(stand_in, stand_in, 1);
  note_new_use();
}

template <class Entry>
[[gnu::always_inline]] inline void work_queue<Entry>::ring_doorbell(decltype(Entry::native)& first,
                                                                    std::uint32_t count) noexcept {
  operations_ += count;
  ++doorbells_;
  decltype(first.next) refused = nullptr;
  const int status = post_chain(native_, &first, &refused);
  // Soft-iWARP can set `bad_wr` and still return 0.
  if (status != 0 || refused != nullptr) [[unlikely]] {
    on_refused_post(status);
  }
}

// Every request was checked before posting, so a failed post means that the QP is broken. It then
// does not matter which of the requests the device accepted.
template <class Entry>
void work_queue<Entry>::on_refused_post(int status) noexcept {
  note_rare_state("post refused");
  // Some providers return a positive errno, and others a negative one.
  status_.fail(error::from_errno(status == 0 ? EINVAL : std::abs(status), "")
                   .with_code(errc::device_failure)
                   .with_cause("the device refused a request"));
}

// Completing

template <class Entry>
std::size_t work_queue<Entry>::on_completions(std::span<const ibv_wc> cqes) noexcept {
  if (needs_follow_up_ || !posted_.is_success_of_oldest(cqes.front())) [[unlikely]] {
    return take_any(cqes);
  }
  if (posted_.oldest()->awaited_by == nullptr) [[unlikely]] {
    return call_back_oldest(cqes);
  }
  if (cqes.size() > 1) return wake_several(cqes);
  posted_.wake_oldest(cqes.front());
  return 0;
}

template <class Entry>
std::size_t work_queue<Entry>::call_back_oldest(std::span<const ibv_wc> cqes) noexcept {
  posted_.call_back_oldest(cqes.front());
  return cqes.size() - 1;
}

template <class Entry>
std::size_t work_queue<Entry>::wake_several(std::span<const ibv_wc> cqes) noexcept {
  return posted_.wake_several(cqes);
}

template <class Entry>
std::size_t work_queue<Entry>::take_any(std::span<const ibv_wc> cqes) noexcept {
  if (cqes.front().status == IBV_WC_SUCCESS) [[likely]] {
    posted_.take_success(cqes.front());
  } else {
    take_failure(cqes.front());
  }
  if (needs_follow_up_ || posted_.any_overtook()) follow_up();
  return cqes.size() - 1;
}

template <class Entry>
void work_queue<Entry>::take_failure(const ibv_wc& cqe) noexcept {
  halted_ = true;
  // A flush CQE says nothing about the earlier requests, and all remaining requests will fail
  // anyway.
  if (cqe.status == IBV_WC_WR_FLUSH_ERR) return status_.fail_by_cqe(completion_status::flushed, {});
  if (const Entry* const failed = posted_.take_failure(cqe)) {
    status_.fail_by_cqe(failed->state.status, failed->kind());
  }
}

template <class Entry>
void work_queue<Entry>::follow_up() noexcept {
  if (posted_.any_overtook()) note_rare_state("CQE overtook an earlier one");
  const bool any_pending = pending_.size() > 0 && native_ != nullptr;
  if (any_pending) pending_.request_doorbell(scheduler::current());
  if (any_stopping()) {
    last_progress_ = now();
  } else {
    last_stopping_id_.reset();
  }
  needs_follow_up_ = any_pending || last_stopping_id_ || posted_.any_overtook();
}

// Cancellation and teardown

template <class Entry>
bool work_queue<Entry>::withdraw_or_mark(std::span<Entry> chain) noexcept {
  const Entry& first = chain.front();
  if (first.state.stage == entry_stage::in_flight && !posted_.contains(first.native.wr_id)) {
    note_rare_state("pending request withdrawn");
    for (Entry& entry : chain) {
      pending_.withdraw(entry);
      entry.state.not_posted = post_error::stopped;
      entry.finish(entry_stage::failed);
    }
    return true;
  }
  note_rare_state("posted request stopping");
  for (Entry& entry : chain) entry.state.stopping = true;
  const std::uint64_t id = chain.back().native.wr_id;
  if (!any_stopping()) {
    last_progress_ = now();
    last_stopping_id_ = id;
  } else if (comes_after(id, *last_stopping_id_)) {
    last_stopping_id_ = id;
  }
  needs_follow_up_ = true;
  return false;
}

template <class Entry>
bool work_queue<Entry>::any_stopping() const noexcept {
  if (!last_stopping_id_) return false;
  const Entry* const oldest = posted_.oldest();
  return !comes_after(oldest != nullptr ? oldest->native.wr_id : pending_.first_id(),
                      *last_stopping_id_);
}

template <class Entry>
void work_queue<Entry>::fail_all() noexcept {
  end_uses();
  scratch_.cancel();
  last_stopping_id_.reset();
  posted_.fail_all();
  while (pending_.size() > 0) {
    Entry& entry = pending_.first();
    pending_.drop_first(1, entry);
    entry.finish(entry_stage::failed);
  }
}

template <class Entry>
void work_queue<Entry>::list_regions(region_visitor visit) {
  // This sends the next request through `submit`, which calls `note_new_use`.
  pending_.close_gate();
  const auto list = [&](const Entry& entry) {
    for (const ibv_sge& element : entry.elements()) {
      if (element.length == 0 || entry.state.uses_scratch) continue;
      visit(region_name::of(rules_.domain, rules_.device_index, element.lkey));
    }
  };
  for (const Entry* each = posted_.oldest(); each != nullptr; each = each->next()) list(*each);
  const Entry* each = nullptr;
  for (std::uint32_t i = 0; i < pending_.size(); ++i) {
    each = i == 0 ? &pending_.first() : each->next();
    list(*each);
  }
}

template <class Entry>
void work_queue<Entry>::on_region_destroyed() noexcept {
  note_rare_state("region destroyed under a request");
  status_.abort(region_destroyed_error());
}

template <class Entry>
void work_queue<Entry>::add_counters_to(connection_counters& total) const noexcept {
  total.operations += operations_;
  total.doorbells += doorbells_;
  total.bytes_sent += pending_.bytes - pending_.bytes_fetched;
  total.bytes_received += pending_.bytes_fetched + posted_.bytes_received;
}

template class work_queue<send_entry>;
template class work_queue<receive_entry>;

}  // namespace adverb::detail
