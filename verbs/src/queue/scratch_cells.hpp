#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/protection_domain.hpp>
#include <adverb/verbs/region.hpp>

#include <bit>
#include <cstdint>
#include <optional>

#include "request_checks.hpp"

namespace adverb::detail {

/// Registered memory for atomics and flushes to land in: a cell for each slot of a send queue.
class scratch_cells {
 public:
  /// Registers them, on first use.
  result<void> provide(const protection_domain& domain, const request_rules& rules) {
    if (memory_) return {};
    count_ = std::bit_ceil(rules.limits.send_depth);
    result<region> cells =
        domain.allocate(std::uint64_t{count_} * atomic_size, access::read_target);
    if (!cells) return cells.error();
    bind(rules, opcode::read, *cells, whole_);
    memory_ = std::move(*cells);
    return {};
  }

  /// Requests end in order, so the cell's last user has ended when another takes its slot.
  void assign_next(ibv_sge& element) noexcept {
    element.addr = whole_.addr + (std::uint64_t{next_++ % count_} * atomic_size);
    element.lkey = whole_.lkey;
  }

 private:
  std::optional<region> memory_;
  ibv_sge whole_{};
  std::uint32_t count_ = 0;
  std::uint32_t next_ = 0;
};

}  // namespace adverb::detail
