#pragma once

// The protocol. The server gives each client a region to READ and WRITE, and sends its address and
// rkey as private data when it accepts the connection. The region is an array of slots, and slot N
// initially holds pattern N. The server also echoes every message. A message is at most one slot
// long.

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <cstdint>
#include <string>

namespace operations {

inline constexpr std::uint64_t slot_bytes = 64;
inline constexpr std::uint64_t slot_count = 64;

/// Serves clients until SIGINT or SIGTERM.
adverb::task<adverb::result<void>> serve(std::string address);

/// Runs each operation `count` times, verifies every run, and prints the mean latencies. Throws if
/// an operation fails, with the operation's name in the exception's text.
adverb::task<adverb::result<void>> run(std::string address, std::uint64_t count);

}  // namespace operations
