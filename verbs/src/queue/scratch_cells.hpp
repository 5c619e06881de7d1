#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/detail/layout.hpp>
#include <adverb/verbs/internal/connection_memory.hpp>
#include <adverb/verbs/region.hpp>

#include <cstdint>
#include <memory>
#include <optional>

namespace adverb::detail {

/// Registered memory for atomics and flushes to land in: a cell for each slot of a send queue.
class scratch_cells : pinned {
 public:
  /// `on_settled` is called when cells that were registered in the background have come, or failed.
  explicit scratch_cells(callback<> on_settled) noexcept : on_settled_(on_settled) {}
  ~scratch_cells();

  /// Begins to register them, on first use. Inside `on_settled` it gives the outcome.
  result<void> provide(const protection_domain& domain, const request_rules& rules) noexcept;
  [[nodiscard]] bool ready() const noexcept { return start_.addr != 0; }
  void cancel() noexcept {
    if (supply_) supply_->allocation.cancel();
  }

  /// Requests end in order, so the cell's last user has ended when another takes its slot.
  void assign_next(ibv_sge& element) noexcept {
    element.addr = start_.addr + (std::uint64_t{next_++ % count_} * atomic_size);
    element.lkey = start_.lkey;
  }

 private:
  /// Most queues never need it.
  struct supply {
    supply(connection_memory its_memory, callback<result<region>&> on_allocated) noexcept
        : memory(std::move(its_memory)), allocation(on_allocated) {}

    connection_memory memory;
    background_allocation allocation;
    std::optional<region> cells;
    result<void> outcome;
    bool is_awaited = false;
  };

  void on_allocated(result<region>& made) noexcept;

  callback<> on_settled_;
  std::unique_ptr<supply> supply_;
  ibv_sge start_{};
  std::uint32_t count_ = 0;
  std::uint32_t next_ = 0;
};

}  // namespace adverb::detail
