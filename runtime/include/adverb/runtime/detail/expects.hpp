#pragma once

#include <source_location>

namespace adverb::detail {

[[noreturn]] void abort_on_broken_precondition(const char* rule,
                                               std::source_location where) noexcept;

/// Aborts with `rule` unless `holds`, in every build. Never use it on what a peer sent.
inline void expects(bool holds, const char* rule,
                    std::source_location where = std::source_location::current()) noexcept {
  if (!holds) [[unlikely]] {
    abort_on_broken_precondition(rule, where);
  }
}

}  // namespace adverb::detail
