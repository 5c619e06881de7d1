#include "bulk_transfer.hpp"

#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/verbs/detail/operation.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <optional>

#include "queue_pair_state.hpp"
#include "request_checks.hpp"
#include "request_errors.hpp"

namespace adverb::detail {
namespace {

/// Cuts parts into pieces. Each of a few lanes takes the next piece and awaits it, so the pieces go
/// out in order, and each rejoins the send queue behind whoever else is waiting.
class bulk_transfer final : memory_user {
 public:
  bulk_transfer(counted_ptr<queue_pair_state> connection, opcode kind,
                std::span<const transfer> parts) noexcept
      : connection_(std::move(connection)), kind_(kind), parts_(parts) {
    note_new_use();
    // Pool buffers are held for the whole transfer, not only while a piece of theirs is posted.
    for (const transfer& part : parts_) buffer_hold::acquire(origin_of(part.local).cell);
    skip_finished_parts();
  }

  ~bulk_transfer() {
    end_uses();
    for (const transfer& part : parts_) buffer_hold::release(origin_of(part.local).cell);
  }

  [[nodiscard]] post_error check() const noexcept {
    for (const transfer& part : parts_) {
      ibv_sge unused{};
      const post_error found = bind(connection_->rules(), kind_, part.local.slice(0, 0), unused);
      if (found != post_error::none) return found;
      if (!part.remote.valid()) return post_error::invalid_remote_slice;
      if (part.remote.size() != part.local.size()) return post_error::lengths_differ;
    }
    return post_error::none;
  }

  task<void> run_lane() {
    const std::uint64_t piece_limit = std::min(connection_->options().bulk_piece_bytes,
                                               connection_->rules().limits.max_message_bytes);
    while (!failure_ && next_.parts < parts_.size()) {
      const transfer_progress before = next_;
      // The connection may have ended because this part's region has gone.
      if (connection_->status().is_ending()) {
        co_return record(
            connection_->status().with_context(connection_->status().loss(), phrase_for(kind_)),
            before);
      }
      const transfer& part = parts_[next_.parts];
      const std::uint64_t length = std::min(part.local.size() - offset_, piece_limit);
      const registered_slice local = part.local.slice(offset_, length);
      const remote_slice remote = part.remote.slice(offset_, length);
      operation<send_entry, 1> piece{connection_, kind_, local, &remote};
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
  /// Most parts are in no work request yet.
  void list_regions(std::vector<region_name>& names) override {
    for (const transfer& part : parts_)
      names.push_back(region_name::of(origin_of(part.local).region));
  }

  void on_region_destroyed() noexcept override {
    connection_->status().abort(region_destroyed_error());
  }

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
  if (const post_error found = bulk.check(); found != post_error::none) {
    co_return connection->status()
        .with_context(explain(found, connection->rules()), phrase_for(kind))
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
