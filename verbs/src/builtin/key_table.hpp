#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

namespace adverb::detail::builtin {

/// The built-in device's protection domain: which key opens which memory, and for what.
///
/// A connection pins the table for as long as it copies, so once `remove` returns, on any thread,
/// the memory is no longer touched. Threads pin through different locks, and don't contend.
class key_table final : public ibv_pd, pinned {
 public:
  explicit key_table(ibv_context* device) noexcept : ibv_pd{.context = device} {}

  /// Returns a random key, so that a peer can't guess one that it was not given.
  std::uint32_t add(std::span<std::byte> memory, unsigned native_access);
  void remove(std::uint32_t key) noexcept;

  [[nodiscard]] std::unique_lock<std::mutex> pin() noexcept;

  /// Whether the element's key covers it, with these `IBV_ACCESS` rights. Needs a pin.
  [[nodiscard]] bool allows(const ibv_sge& element, unsigned rights) const noexcept {
    const auto found = entries_.find(element.lkey);
    if (found == entries_.end()) return false;
    const entry& granted = found->second;
    const std::uint64_t offset = element.addr - granted.start;
    return (granted.rights & rights) == rights && offset <= granted.size &&
           element.length <= granted.size - offset;
  }

 private:
  static constexpr std::size_t lock_count = 16;

  struct entry {
    std::uint64_t start;
    std::uint64_t size;
    unsigned rights;
  };

  struct alignas(64) padded_lock {
    std::mutex mutex;
  };

  std::array<std::unique_lock<std::mutex>, lock_count> exclude_all() noexcept;

  std::array<padded_lock, lock_count> locks_;
  std::unordered_map<std::uint32_t, entry> entries_;
};

/// The built-in device's memory region.
class registration final : public ibv_mr, pinned {
 public:
  registration(std::shared_ptr<key_table> keys, std::span<std::byte> memory, unsigned native_access)
      : ibv_mr{.context = keys->context,
               .pd = keys.get(),
               .addr = memory.data(),
               .length = memory.size()},
        keys_(std::move(keys)) {
    lkey = rkey = keys_->add(memory, native_access);
  }

  ~registration() { keys_->remove(lkey); }

 private:
  std::shared_ptr<key_table> keys_;
};

}  // namespace adverb::detail::builtin
