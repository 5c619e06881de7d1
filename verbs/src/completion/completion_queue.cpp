#include "completion_queue.hpp"

#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/reactor.hpp>

#include <algorithm>
#include <utility>

namespace adverb::detail {
namespace {

/// Stands in a free entry of the table, so that delivering needs no test for null.
struct discarding_sink final : completion_sink {
  std::size_t on_completions(std::span<const ibv_wc> cqes) noexcept override {
    return cqes.size() - 1;
  }
};
constinit discarding_sink discard;

[[gnu::cold, gnu::noinline]] std::size_t discard_stale(std::size_t cqes) noexcept {
  note_rare_state("stale CQE discarded");
  return cqes - 1;
}

}  // namespace

completion_queue::route::route(completion_queue& queue, completion_sink& sink)
    : queue_(queue), index_(queue.take_free_index()) {
  queue_.targets_[index_].sink = &sink;
}

completion_queue::route::~route() {
  queue_.targets_[index_] = {(tag() + index_limit) % id_step, &discard};
  queue_.free_indices_.push_back(index_);
}

completion_queue::completion_queue(driver::owned<ibv_cq> native, std::uint32_t capacity,
                                   reactor_counters& counters, owner& its_owner)
    : native_(std::move(native)),
      counters_(counters),
      targets_{{0, &discard}},
      free_indices_{0},
      capacity_(capacity),
      owner_(its_owner) {
  reactor::current().add_poller(*this);
}

bool completion_queue::has_room(std::uint32_t entries) const noexcept {
  constexpr std::uint32_t routes_of_a_queue_pair = 2;
  return !broken() && capacity_ - reserved_ >= entries &&
         targets_.size() - free_indices_.size() + routes_of_a_queue_pair <= index_limit;
}

std::uint32_t completion_queue::take_free_index() {
  if (free_indices_.empty()) {
    const std::uint32_t size = 2 * (index_mask_ + 1);
    free_indices_.reserve(size);
    targets_.reserve(size);
    for (std::uint32_t index = size / 2; index < size; ++index) {
      targets_.push_back({index, &discard});
      free_indices_.push_back(index);
    }
    index_mask_ = size - 1;
  }
  const std::uint32_t index = free_indices_.back();
  free_indices_.pop_back();
  return index;
}

[[gnu::always_inline]] inline std::size_t completion_queue::deliver(
    std::span<const ibv_wc> cqes) noexcept {
  const auto tag = static_cast<std::uint32_t>(cqes.front().wr_id % id_step);
  const target& found = targets_[tag & index_mask_];
  if (found.tag != tag) [[unlikely]] {
    return discard_stale(cqes.size());
  }
  return found.sink->on_completions(cqes);
}

void completion_queue::deliver_rest(std::size_t left) noexcept {
  const std::span<const ibv_wc> batch = std::span{batch_}.first(batch_filled_);
  while (left > 0) left = deliver(batch.last(left));
}

bool completion_queue::poll() noexcept {
  const int count = ibv_poll_cq(native_.get(), batch_limit_, batch_.data());
  if (count <= 0) [[unlikely]] {
    if (count == 0) return false;
    fail("the completion queue can't be polled");
    return true;
  }
  batch_filled_ = static_cast<unsigned>(count);
  ++counters_.polls;
  counters_.completions += batch_filled_;
  if (const std::size_t left = deliver({batch_.data(), batch_filled_}); left > 0)
    deliver_rest(left);
  return true;
}

void completion_queue::drain() noexcept {
  // This ends: nothing is posted meanwhile, so only so many completions can come.
  while (!broken() && poll()) {
    scheduler::current().notify_host();
    if (batch_filled_ < batch_size) break;
  }
}

void completion_queue::arm() noexcept {
  owner_.read_events();
  if (broken() || std::exchange(armed_, true)) return;
  // Not only for solicited completions: the software devices would sleep through errors.
  if (ibv_req_notify_cq(native_.get(), 0) != 0) fail("the completion queue can't be armed");
}

void completion_queue::fail(const char* cause) noexcept {
  batch_limit_ = 0;
  owner_.on_queue_failure(*this, cause);
}

}  // namespace adverb::detail
