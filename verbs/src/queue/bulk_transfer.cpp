#include "bulk_transfer.hpp"

#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/verbs/detail/operation.hpp>

#include <algorithm>
#include <optional>

#include "queue_pair_state.hpp"
#include "request_errors.hpp"

namespace adverb::detail {
namespace {

/// Cuts parts into pieces. Each of a few lanes takes the next piece and awaits it, so the pieces go
/// out in order, and each rejoins the send queue behind whoever else is waiting.
class bulk_transfer : pinned {
 public:
  bulk_transfer(counted_ptr<queue_pair_state> connection, opcode kind,
                std::span<const transfer> parts) noexcept
      : connection_(std::move(connection)), kind_(kind), parts_(parts) {
    enrolment_.parts = parts;
    connection_->enrol(enrolment_);
    // Pool buffers are held for the whole transfer, not only while a piece of theirs is posted.
    for (const transfer& part : parts_) buffer_hold::acquire(origin_of(part.local).cell);
    skip_finished_parts();
  }

  ~bulk_transfer() {
    for (const transfer& part : parts_) buffer_hold::release(origin_of(part.local).cell);
  }

  [[nodiscard]] refusal check() const noexcept {
    for (const transfer& part : parts_) {
      ibv_sge unused{};
      const refusal found = bind(connection_->rules(), kind_, part.local.slice(0, 0), unused);
      if (found != refusal::none) return found;
      if (!part.remote.valid()) return refusal::invalid_remote_slice;
      if (part.remote.size() != part.local.size()) return refusal::lengths_differ;
    }
    return refusal::none;
  }

  task<void> run_lane() {
    const std::uint64_t piece_limit = std::min(connection_->options().bulk_piece_bytes,
                                               connection_->rules().limits.max_message_bytes);
    while (!failure_ && next_.parts < parts_.size()) {
      const transfer_progress before = next_;
      // The connection may have ended because this part's region has gone.
      if (!connection_->status()) {
        co_return record(connection_->with_context(connection_->loss(), phrase_for(kind_)), before);
      }
      const transfer& part = parts_[next_.parts];
      const std::uint64_t length = std::min(part.local.size() - offset_, piece_limit);
      const registered_slice local = part.local.slice(offset_, length);
      operation<send_entry, 1> piece{connection_,
                                     connection_->rules(),
                                     {.kind = kind_, .remote = part.remote.slice(offset_, length)},
                                     local};
      offset_ += length;
      next_.bytes += length;
      skip_finished_parts();
      const result<work_completion> moved = co_await piece;
      if (!moved) record(moved.error(), before);
    }
  }

  [[nodiscard]] result<void> outcome() const {
    if (failure_) return failure_->with_attachment(completed_);
    return {};
  }

 private:
  void skip_finished_parts() noexcept {
    for (; next_.parts < parts_.size() && offset_ == parts_[next_.parts].local.size();
         offset_ = 0) {
      ++next_.parts;
    }
  }

  /// Keeps the failure of the earliest piece: a later one that was not yet posted fails sooner.
  void record(const error& failure, const transfer_progress& before) {
    if (failure_ && completed_.bytes < before.bytes) return;
    failure_ = failure;
    completed_ = before;
    if (const auto* posted = failure.attachment<work_completion>()) completed_.failed = *posted;
  }

  counted_ptr<queue_pair_state> connection_;
  running_transfer enrolment_;
  opcode kind_;
  std::span<const transfer> parts_;
  transfer_progress next_;
  std::uint64_t offset_ = 0;  ///< Within the next part.
  std::optional<error> failure_;
  transfer_progress completed_;
};

}  // namespace

task<result<void>> transfer_in_bulk(counted_ptr<queue_pair_state> connection, opcode kind,
                                    std::span<const transfer> parts) {
  constexpr std::uint32_t widest_window = 32;
  bulk_transfer bulk{connection, kind, parts};
  if (const refusal found = bulk.check(); found != refusal::none) {
    co_return connection->with_context(explain(found, connection->rules()), phrase_for(kind))
        .with_attachment(transfer_progress{});
  }
  const std::uint32_t window =
      std::clamp(connection->rules().limits.send_depth / 2, 1U, widest_window);
  task_group lanes;
  for (std::uint32_t i = 0; i < window; ++i) lanes.spawn(bulk.run_lane());
  co_await lanes.join();
  co_return bulk.outcome();
}

}  // namespace adverb::detail
