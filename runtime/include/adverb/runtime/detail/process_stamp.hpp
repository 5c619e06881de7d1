#pragma once

#include <cstdint>

namespace adverb::detail {

/// Records which process created this object.
class process_stamp {
 public:
  /// Whether the calling process inherited this object through `fork`.
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != current_generation(); }

 private:
  /// A number that is higher in a child of `fork` than in its parent.
  static std::uint32_t current_generation() noexcept;

  std::uint32_t generation_ = current_generation();
};

}  // namespace adverb::detail
