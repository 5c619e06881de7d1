#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kv/layout.hpp"

namespace kv {

/// The slots that a client has seen, by their tags. A hit is only a hint of where an entry lies.
/// It grows with the number of keys, up to 4 MiB, and then replaces what it has.
class slot_cache {
 public:
  [[nodiscard]] std::optional<slot> find(std::uint32_t tag) const noexcept {
    for (const slot& each : sets_[tag & mask_].ways) {
      if (each.tag == tag && each.place != 0) return each;
    }
    return std::nullopt;
  }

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
