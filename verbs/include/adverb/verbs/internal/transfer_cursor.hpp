#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/buffer_hold.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/transfer.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace adverb::detail {

/// Cuts the parts of a transfer into pieces, and keeps the failure of the earliest piece.
class transfer_cursor : pinned {
 public:
  explicit transfer_cursor(std::span<const transfer> parts) noexcept : parts_(parts) {
    // Pool buffers are held for the whole transfer, not only while a piece of theirs is posted.
    for (const transfer& part : parts_) {
      buffer_hold::acquire(origin_of(part.local).cell);
      remaining_ += part.local.size();
    }
    skip_finished_parts();
  }

  ~transfer_cursor() {
    for (const transfer& part : parts_) buffer_hold::release(origin_of(part.local).cell);
  }

  /// Whether another piece is to be posted.
  [[nodiscard]] bool has_more() const noexcept { return remaining_ > 0 && !failure_; }
  [[nodiscard]] std::uint64_t remaining() const noexcept { return remaining_; }
  /// How much lies before the next piece.
  [[nodiscard]] const transfer_progress& position() const noexcept { return next_; }
  /// That of the next piece.
  [[nodiscard]] std::uint32_t remote_key() const noexcept {
    return parts_[next_.parts].remote.key();
  }

  transfer take(std::uint64_t most_bytes) noexcept {
    const transfer& part = parts_[next_.parts];
    const std::uint64_t length = std::min(part.local.size() - offset_, most_bytes);
    const transfer piece{part.local.slice(offset_, length), part.remote.slice(offset_, length)};
    offset_ += length;
    next_.bytes += length;
    remaining_ -= length;
    skip_finished_parts();
    return piece;
  }

  /// For the piece that was taken at `position`. A later one that was not yet posted fails sooner.
  void fail(const error& failure, const transfer_progress& position) {
    if (failure_ && completed_.bytes <= position.bytes) return;
    failure_ = failure;
    completed_ = position;
    if (const auto* posted = failure.attachment<work_completion>()) completed_.failed = *posted;
  }

  [[nodiscard]] const std::optional<error>& failure() const noexcept { return failure_; }

  /// An error carries a `transfer_progress`.
  [[nodiscard]] result<void> outcome() const {
    if (failure_) return failure_->with_attachment(completed_);
    return {};
  }

  /// For a `memory_user`, since most parts are in no work request yet.
  void list_regions(region_visitor visit) const {
    for (const transfer& part : parts_) visit(region_name::of(origin_of(part.local).region));
  }

 private:
  void skip_finished_parts() noexcept {
    for (; next_.parts < parts_.size() && offset_ == parts_[next_.parts].local.size();
         offset_ = 0) {
      ++next_.parts;
    }
  }

  std::span<const transfer> parts_;
  transfer_progress next_;
  std::uint64_t offset_ = 0;  ///< Within the next part.
  std::uint64_t remaining_ = 0;
  std::optional<error> failure_;
  transfer_progress completed_;
};

}  // namespace adverb::detail
