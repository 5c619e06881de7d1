#pragma once

#include <cstdint>

// What reading and writing frames share. Small payloads are copied, so that many share a system
// call; large ones move straight between the link and registered memory.

namespace adverb::detail::builtin {

/// One connection's turn ends after about this much.
inline constexpr std::uint32_t bytes_per_pump = 1U << 20U;
inline constexpr int calls_per_pump = 8;

/// How a call that moves bytes ended, if the link did not fail.
enum class pump_result : bool {
  all,
  budget_spent,  ///< There may be more, but other connections must have their turn.
};

}  // namespace adverb::detail::builtin
