#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <unordered_map>

namespace adverb::detail {

/// The keys of a channel's latest grants. A peer names a grant by its key alone, and NICs reuse
/// keys, so a late or repeated release of such a key could settle the wrong grant.
class key_history {
 public:
  /// It remembers at least so many, and at most twice as many.
  static constexpr std::uint32_t horizon = 1024;

  [[nodiscard]] bool has(std::uint32_t key) const noexcept { return tags_of(key)[key % tag_count]; }

  /// The next key that a window with `key` can have, and that is not here.
  [[nodiscard]] std::optional<std::uint32_t> successor_of(std::uint32_t key) const noexcept {
    const tags used = tags_of(key);
    for (std::uint32_t step = 1; step < tag_count; ++step) {
      const std::uint32_t tag = (key + step) % tag_count;
      if (!used[tag]) return key - (key % tag_count) + tag;
    }
    return std::nullopt;
  }

  void add(std::uint32_t key) {
    newer_[key / tag_count].set(key % tag_count);
    if (++added_ % horizon != 0) return;
    older_.swap(newer_);
    newer_.clear();
  }

  /// Changes whenever keys are forgotten.
  [[nodiscard]] std::uint64_t generation() const noexcept { return added_ / horizon; }

 private:
  /// A key is the device's number for a region or window, and then an 8-bit tag.
  static constexpr std::uint32_t tag_count = 256;
  using tags = std::bitset<tag_count>;
  using tags_by_number = std::unordered_map<std::uint32_t, tags>;

  [[nodiscard]] tags tags_of(std::uint32_t key) const noexcept {
    tags used;
    for (const tags_by_number* const each : {&newer_, &older_}) {
      if (const auto found = each->find(key / tag_count); found != each->end())
        used |= found->second;
    }
    return used;
  }

  tags_by_number newer_;
  tags_by_number older_;
  std::uint64_t added_ = 0;
};

}  // namespace adverb::detail
