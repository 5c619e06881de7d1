#pragma once

#include <adverb/runtime/detail/counted.hpp>

#include <cstdint>
#include <utility>

namespace adverb::detail {

class pool_state;

/// The bookkeeping of one pool buffer.
struct pool_cell {
  counted_ptr<pool_state> pool;  ///< Set while the buffer is in use.
  std::uint32_t holds = 0;
};

void recycle(pool_cell& cell) noexcept;

/// A reference that keeps a pool buffer from being recycled. The buffer's owner has one, and so
/// does each work request that uses the buffer.
class buffer_hold {
 public:
  buffer_hold() noexcept = default;

  /// `cell` is null for memory that is not from a pool.
  explicit buffer_hold(pool_cell* cell) noexcept : cell_(cell) { acquire(cell_); }

  buffer_hold(buffer_hold&& other) noexcept : cell_(std::exchange(other.cell_, nullptr)) {}

  buffer_hold& operator=(buffer_hold&& other) noexcept {
    buffer_hold taken{std::move(other)};
    std::swap(cell_, taken.cell_);
    return *this;
  }

  ~buffer_hold() { release(cell_); }

  /// Takes a hold on `cell`. This object must be empty.
  void start(pool_cell* cell) noexcept { acquire(cell_ = cell); }

  static void acquire(pool_cell* cell) noexcept {
    if (cell != nullptr) ++cell->holds;
  }

  static void release(pool_cell* cell) noexcept {
    if (cell != nullptr && --cell->holds == 0) recycle(*cell);
  }

  explicit operator bool() const noexcept { return cell_ != nullptr; }

 private:
  pool_cell* cell_ = nullptr;
};

}  // namespace adverb::detail
