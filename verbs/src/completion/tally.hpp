#pragma once

#include <adverb/verbs/counters.hpp>

#include <atomic>

namespace adverb::detail {

/// The counters of this thread's reactor, less those of its open connections.
reactor_counters& reactor_tally() noexcept;

void add_to(connection_counters& total, const connection_counters& more) noexcept;

inline constinit std::atomic<std::uint64_t> bytes_registered_in_process = 0;

}  // namespace adverb::detail
