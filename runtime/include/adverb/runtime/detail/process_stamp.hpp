#pragma once

#include <cstdint>

namespace adverb::detail {

/// Remembers the process that made it.
class process_stamp {
 public:
  /// Whether this is a child of that process, made by `fork`.
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != current_generation(); }

 private:
  /// Each child has a higher one than its parent.
  static std::uint32_t current_generation() noexcept;

  std::uint32_t generation_ = current_generation();
};

}  // namespace adverb::detail
