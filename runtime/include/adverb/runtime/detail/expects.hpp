#pragma once

#include <source_location>

namespace adverb::detail {

[[noreturn]] void abort_on_broken_precondition(const char* rule,
                                               std::source_location where) noexcept;

/// Aborts with the message `rule` if `holds` is false, in release builds too. Never use it to check
/// data from a peer.
inline void expects(bool holds, const char* rule,
                    std::source_location where = std::source_location::current()) noexcept {
  if (!holds) [[unlikely]] {
    abort_on_broken_precondition(rule, where);
  }
}

}  // namespace adverb::detail
