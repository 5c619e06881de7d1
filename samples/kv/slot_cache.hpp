#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kv/layout.hpp"

namespace kv {

/// Caches the slots that a client has seen, by tag. A hit is only a hint of where an entry is. The
/// cache grows with the number of keys up to 4 MiB, and then evicts slots.
class slot_cache {
 public:
  [[nodiscard]] std::optional<slot> find(std::uint32_t tag) const noexcept {
    // Finds the matching way without a branch, because the CPU could not predict that branch.
    const auto& ways = sets_[tag & mask_].ways;
    std::size_t way = 0;
    for (std::size_t i = 1; i < ways.size(); ++i) way |= ways[i].tag == tag ? i : 0;
    if (ways[way].tag != tag || ways[way].place == 0) return std::nullopt;
    return ways[way];
  }

  /// Whether a `find` is likely to miss the CPU's caches.
  [[nodiscard]] bool is_large() const noexcept { return mask_ >= 4096; }
  void prefetch(std::uint32_t tag) const noexcept { __builtin_prefetch(&sets_[tag & mask_]); }

  void remember(const slot& seen);
  void forget(std::uint32_t tag) noexcept;

 private:
  /// One cache line.
  struct alignas(64) set {
    std::array<slot, 4> ways;
  };

  void insert(const slot& seen) noexcept;

  std::vector<set> sets_ = std::vector<set>(1);
  std::uint32_t mask_ = 0;
  std::uint32_t used_ = 0;
  std::uint32_t evictions_ = 0;
};

}  // namespace kv
