#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <limits>
#include <optional>

namespace adverb::detail {

/// How large a method's next reply may be: the largest of the recent ones. All of a server's
/// reactors share it, and an update that is lost does no harm.
class reply_estimate {
 public:
  /// Replies up to this size need no room to be reserved.
  static constexpr std::size_t negligible_bytes = std::size_t{16} << 10U;

  reply_estimate() = default;
  /// A copy of a server learns afresh.
  reply_estimate(const reply_estimate& /*other*/) noexcept {}
  reply_estimate& operator=(const reply_estimate&) = delete;
  ~reply_estimate() = default;

  [[nodiscard]] bool is_negligible() const noexcept { return load() == 0; }
  /// Nothing before the first reply.
  [[nodiscard]] std::optional<std::size_t> bytes() const noexcept {
    const std::size_t known = load();
    return known != unknown ? std::optional{known} : std::nullopt;
  }

  void learn(std::size_t reply_bytes) noexcept {
    const std::size_t before = bytes().value_or(0);
    const std::size_t largest = std::max(reply_bytes, before - (before / 8));
    const std::size_t after = largest > negligible_bytes ? largest : 0;
    if (after != load()) bytes_.store(after, std::memory_order_relaxed);
  }

 private:
  static constexpr std::size_t unknown = std::numeric_limits<std::size_t>::max();

  [[nodiscard]] std::size_t load() const noexcept { return bytes_.load(std::memory_order_relaxed); }

  std::atomic<std::size_t> bytes_ = unknown;
};

}  // namespace adverb::detail
