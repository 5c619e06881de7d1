#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>

#include <infiniband/verbs.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace adverb::detail::builtin {

/// The built-in device's protection domain: which key opens which memory, and for what.
///
/// A connection pins the table for as long as it copies, so once `remove` returns, on any thread,
/// the memory is no longer touched. Threads pin through different locks, and don't contend.
class key_table final : public ibv_pd, pinned {
 public:
  /// Sets its argument to a random number.
  using key_source = callback<std::uint32_t&>;

  explicit key_table(ibv_context* device) : ibv_pd{.context = device} {}

  /// Returns a random key, so that a peer can't guess one that it was not given.
  std::uint32_t add(std::span<std::byte> memory, unsigned native_access, key_source draw);
  /// For a window: `key` replaces the one that differs from it only in the low 8 bits.
  void change(std::uint32_t key, std::uint64_t start, std::uint64_t size, unsigned rights) noexcept;
  void remove(std::uint32_t key) noexcept;

  /// It is held for one bounded copy, and wanted by another thread only to change a key.
  class alignas(64) spin_lock {
   public:
    void lock() noexcept {
      while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    void unlock() noexcept { held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> held_ = false;
  };

  [[nodiscard]] std::lock_guard<spin_lock> pin() noexcept {
    static constinit thread_local std::size_t own_lock = lock_count;
    if (own_lock == lock_count) [[unlikely]] {
      own_lock = threads_seen_++ % lock_count;
    }
    return std::lock_guard{locks_[own_lock]};
  }

  /// Whether the element's key covers it, with these `IBV_ACCESS` rights. Needs a pin.
  [[nodiscard]] bool allows(const ibv_sge& element, unsigned rights) const noexcept {
    const entry& granted = entries_[place_of(element.lkey)];
    const std::uint64_t offset = element.addr - granted.start;
    return granted.key == element.lkey && (granted.rights & rights) == rights &&
           offset < granted.size && element.length <= granted.size - offset;
  }

 private:
  static constexpr std::size_t lock_count = 16;

  /// A free one has the key 0.
  struct entry {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::uint32_t key = 0;
    unsigned rights = 0;
  };

  [[nodiscard]] std::uint32_t place_of(std::uint32_t key) const noexcept {
    return (key >> 8U) & mask_;
  }

  std::array<std::unique_lock<spin_lock>, lock_count> exclude_all() noexcept;
  void grow();
  void unlock_in_child() noexcept;

  static inline constinit std::atomic<std::size_t> threads_seen_ = 0;

  std::array<spin_lock, lock_count> locks_;
  /// By their keys, which are drawn until they find a free place.
  std::vector<entry> entries_ = std::vector<entry>(4);
  std::uint32_t mask_ = 3;
  std::size_t used_ = 0;
  fork_hook on_fork_{callback<>::to<&key_table::unlock_in_child>(this)};
};

/// The built-in device's memory region.
class registration final : public ibv_mr, pinned {
 public:
  registration(std::shared_ptr<key_table> keys, std::span<std::byte> memory, unsigned native_access,
               key_table::key_source draw)
      : ibv_mr{.context = keys->context,
               .pd = keys.get(),
               .addr = memory.data(),
               .length = memory.size()},
        keys_(std::move(keys)) {
    lkey = rkey = keys_->add(memory, native_access, draw);
  }

  ~registration() { keys_->remove(lkey); }

 private:
  std::shared_ptr<key_table> keys_;
};

/// The built-in device's memory window.
class soft_window final : public ibv_mw, pinned {
 public:
  soft_window(std::shared_ptr<key_table> keys, key_table::key_source draw)
      : ibv_mw{.context = keys->context, .pd = keys.get(), .type = IBV_MW_TYPE_2},
        keys_(std::move(keys)) {
    rkey = keys_->add({}, 0, draw);
  }

  ~soft_window() { keys_->remove(rkey); }

  void bind(std::uint32_t key, const ibv_mw_bind_info& extent) noexcept {
    keys_->change(key, extent.addr, extent.length, extent.mw_access_flags);
  }

  void invalidate() noexcept { keys_->change(rkey, 0, 0, 0); }

 private:
  std::shared_ptr<key_table> keys_;
};

}  // namespace adverb::detail::builtin
