#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <limits>
#include <optional>

namespace adverb::detail {

/// Estimates the size of an RPC method's next reply, as the largest of its recent replies. All of a
/// server's reactors share the estimate. A race can lose an update, which is harmless.
class reply_estimate {
 public:
  /// Replies of up to this size need no reservation in the server's budget.
  static constexpr std::size_t negligible_bytes = std::size_t{16} << 10U;

  reply_estimate() = default;
  /// A copy of a server starts with no estimate.
  reply_estimate(const reply_estimate& /*other*/) noexcept {}
  reply_estimate& operator=(const reply_estimate&) = delete;
  ~reply_estimate() = default;

  [[nodiscard]] bool is_negligible() const noexcept { return load() == 0; }
  /// Empty until the first reply.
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
