#include "key_table.hpp"

#include <atomic>
#include <utility>

namespace adverb::detail::builtin {

std::uint32_t key_table::add(std::span<std::byte> memory, unsigned native_access, key_source draw) {
  std::uint32_t key = 0;
  draw(key);
  const auto exclusive = exclude_all();
  if (2 * (used_ + 1) > entries_.size()) grow();
  ++used_;
  while (key >> 8U == 0 || entries_[place_of(key)].key != 0) draw(key);
  entries_[place_of(key)] = {reinterpret_cast<std::uintptr_t>(memory.data()), memory.size(), key,
                             native_access};
  return key;
}

void key_table::change(std::uint32_t key, std::uint64_t start, std::uint64_t size,
                       unsigned rights) noexcept {
  const auto exclusive = exclude_all();
  entries_[place_of(key)] = {start, size, key, rights};
}

void key_table::remove(std::uint32_t key) noexcept {
  const auto exclusive = exclude_all();
  entries_[place_of(key)] = {};
  --used_;
}

void key_table::grow() {
  const std::vector<entry> smaller =
      std::exchange(entries_, std::vector<entry>(2 * entries_.size()));
  mask_ = (2 * mask_) + 1;
  for (const entry& each : smaller) {
    if (each.key != 0) entries_[place_of(each.key)] = each;
  }
}

void key_table::unlock_in_child() noexcept {
  for (spin_lock& each : locks_) each.unlock();
}

auto key_table::exclude_all() noexcept -> std::array<std::unique_lock<spin_lock>, lock_count> {
  std::array<std::unique_lock<spin_lock>, lock_count> held;
  for (std::size_t i = 0; i < lock_count; ++i) held[i] = std::unique_lock{locks_[i]};
  return held;
}

}  // namespace adverb::detail::builtin
