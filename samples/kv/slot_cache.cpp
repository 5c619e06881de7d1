#include "kv/slot_cache.hpp"

#include <algorithm>
#include <utility>

namespace kv {

void slot_cache::remember(const slot& seen) {
  constexpr std::size_t most_sets = std::size_t{1} << 16U;
  // Grows at an average of one slot per set, when few sets are full yet.
  if (used_ >= sets_.size() && sets_.size() < most_sets) {
    const std::vector<set> old = std::exchange(sets_, std::vector<set>(2 * sets_.size()));
    mask_ = (2 * mask_) + 1;
    used_ = 0;
    for (const set& each : old) {
      for (const slot& kept : each.ways) {
        if (kept.place != 0) insert(kept);
      }
    }
  }
  forget(seen.tag);
  insert(seen);
}

void slot_cache::forget(std::uint32_t tag) noexcept {
  for (slot& each : sets_[tag & mask_].ways) {
    if (each.tag != tag || each.place == 0) continue;
    each = {};
    --used_;
  }
}

void slot_cache::insert(const slot& seen) noexcept {
  auto& ways = sets_[seen.tag & mask_].ways;
  if (auto* const vacant = std::ranges::find(ways, 0U, &slot::place); vacant != ways.end()) {
    *vacant = seen;
    ++used_;
  } else {
    ways[evictions_++ % ways.size()] = seen;
  }
}

}  // namespace kv
