#include "key_table.hpp"

#include <atomic>
#include <random>

namespace adverb::detail::builtin {

std::uint32_t key_table::add(std::span<std::byte> memory, unsigned native_access) {
  const entry granted{reinterpret_cast<std::uintptr_t>(memory.data()), memory.size(),
                      native_access};
  static thread_local std::random_device entropy;
  const auto exclusive = exclude_all();
  for (;;) {
    const std::uint32_t key = entropy();
    if (key != 0 && entries_.try_emplace(key, granted).second) return key;
  }
}

void key_table::remove(std::uint32_t key) noexcept {
  const auto exclusive = exclude_all();
  entries_.erase(key);
}

std::unique_lock<std::mutex> key_table::pin() noexcept {
  static constinit std::atomic<std::size_t> threads_seen = 0;
  thread_local const std::size_t own_lock = threads_seen++ % lock_count;
  return std::unique_lock{locks_[own_lock].mutex};
}

std::array<std::unique_lock<std::mutex>, key_table::lock_count> key_table::exclude_all() noexcept {
  std::array<std::unique_lock<std::mutex>, lock_count> held;
  for (std::size_t i = 0; i < lock_count; ++i) held[i] = std::unique_lock{locks_[i].mutex};
  return held;
}

}  // namespace adverb::detail::builtin
